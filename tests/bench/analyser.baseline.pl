#!/usr/bin/perl
# SPDX-License-Identifier: GPL-2.0
# The analyser's measures as a Perl programmer would take them: one pass, one anchored pattern
# a line, integers throughout. It takes only a clean log, and prints JSON.
#
# usage: analyser.baseline.pl all|three FILE
#
# "three" leaves out the latencies, and so does only what SDP's own script did.

use strict;
use warnings;
use integer;
use List::Util qw(sum0);

my ($mode, $file) = @ARGV;
my (%created, %sent, %posted, %times, $last_send, $last_post);
my ($to_posted, $sends, $posts) = map { $times{$_} = [] } qw(send_to_posted send_interval post_interval);

open my $log, '<', $file or die "$file: $!\n";
while (<$log>) {
	my ($seconds, $micros, $what, $ports, $buffer);

	if ($mode eq 'three') {
		($seconds, $micros, $what, $buffer) =
			/^\d+ *: \[ *(\d+)\.(\d+)\] (Created|post_send mid = SDP_MID_DATA).* skb: (\w+)/
			or next;
	} else {
		($seconds, $micros, $what, $ports, $buffer) =
			/^\d+ *: \[ *(\d+)\.(\d+)\] (Created|post_send mid = SDP_MID_DATA|tx completion|\S+ qp \d+ \w+ \w+).* - \[\d+ (\S+)\] skb: (\w+)/
			or next;
	}
	my $time = $seconds * 1_000_000 + $micros;

	if ($what eq 'Created') {
		$created{$buffer} = $time;
		push @$sends, $time - $last_send if defined $last_send;
		$last_send = $time;
	} elsif ($what eq 'post_send mid = SDP_MID_DATA') {
		my $start = delete $created{$buffer};
		push @$to_posted, $time - $start if defined $start;
		push @$posts, $time - $last_post if defined $last_post;
		$last_post = $time;
		$sent{$ports}{$buffer} = $time if $ports;
	} elsif ($what eq 'tx completion') {
		my $start = delete $sent{$ports}{$buffer} // next;
		push @{$times{"socket $ports send"}}, $time - $start;
	} else {
		my ($device, undef, $qpn, $verb, $opcode) = split / /, $what;
		if ($verb eq 'post') {
			push @{$posted{$buffer}}, $time;
		} elsif ($verb eq 'completion') {
			my $start = shift @{$posted{$buffer}} // next;
			push @{$times{"$device qp $qpn " . ($opcode eq 'RECV' ? 'recv' : 'send')}}, $time - $start;
		}
	}
}

sub figures {
	my @sorted = sort { $a <=> $b } @{$times{$_[0]}};
	my $n = @sorted;

	# The median and the average, to the nearest nanosecond.
	my @means = (($sorted[($n - 1) / 2] + $sorted[$n / 2]) * 500, (sum0(@sorted) * 1000 + $n / 2) / $n);

	return sprintf '"%s": [%d, %d.%03d, %d.%03d, %d, %d]', $_[0], $n,
		(map { ($_ / 1000, $_ % 1000) } @means), $sorted[($n * 99 + 99) / 100 - 1], $sorted[-1];
}

print '{', join(', ', map { figures($_) } sort keys %times), "}\n";
