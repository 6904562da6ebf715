#!/usr/bin/perl
# SPDX-License-Identifier: GPL-2.0
# Print a seeded log: 8 sockets that stream as SDP did, 16 QPs, and a few other events.
#
# usage: analyser.log.pl LINES

use strict;
use warnings;

my $lines = shift or die "usage: $0 LINES\n";
my ($index, $time) = (0, 0);
srand 2009;

sub event {
	my ($message, $ports, $buffer, $site) = @_;

	printf "%-6d: [%5d.%06d] %-50s - [%d %s] skb: %016x %s\n", $index, $time / 1e6,
		$time % 1e6, $message, 4000 + rand 8, $ports, $buffer, $site;
	exit if ++$index == $lines;
	$time += int(rand() < 0.01 ? rand 2000 : rand 12);
}

sub tokens { return [map { int rand 2**32 } 1 .. shift] }

my @sockets = map { { ports => (40000 + $_) . ':5001', free => tokens(64), made => [], sent => [] } } 1 .. 8;
my @queues = map {
	my $qp = 'rxe' . $_ % 2 . ' qp ' . (16 + $_);
	map { { qp => $qp, opcode => $_, ids => tokens(8), sent => [] } } qw(SEND RECV);
} 1 .. 16;

sub socket_event {
	my $socket = $sockets[rand @sockets];
	my ($from, $to, $message, $site) = @{(
		['free', 'made', 'Created', 'sdp_sendmsg:1712'],
		['made', 'sent', 'post_send mid = SDP_MID_DATA, bufs = 63', 'sdp_post_send:118'],
		['sent', 'free', "tx completion. mseq:$index", 'sdp_handle_send_comp:241'],
	)[rand 3]};
	my $buffer = shift @{$socket->{$from}} // return;

	push @{$socket->{$to}}, $buffer;
	event($message, $socket->{ports}, $buffer, $site);
}

sub qp_event {
	my $queue = $queues[rand @queues];
	my ($qp, $opcode, $ids, $sent) = @$queue{qw(qp opcode ids sent)};

	if (@$sent > rand 32) {
		event("$qp completion $opcode SUCCESS 4096 bytes", '-1:-1', shift @$sent, 'completed:97');
	} else {
		push @$sent, $ids->[rand @$ids];
		event("$qp post $opcode 4096 bytes", '-1:-1', $sent->[-1], 'posted:83');
	}
}

while (1) {
	my $choice = rand;

	if ($choice < 0.55) {
		socket_event();
	} elsif ($choice < 0.9) {
		qp_event();
	} else {
		event('credits: 12, waiting', $sockets[rand @sockets]{ports}, 0, 'sdp_post_sends:204');
	}
}
