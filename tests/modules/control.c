// SPDX-License-Identifier: GPL-2.0
/*
 * /sys/kernel/debug/ib_testdev/control
 *
 * A write is one command, which has finished when the write returns. A read of
 * the same open file then gives its result, in decimal.
 *
 * For the module's own kernel QPs:
 *   create [srq|xrc|ud]          make one in RTS; the result is its number
 *   modify QPN err|reset|rts     ib_modify_qp()
 *   drain QPN                    ib_drain_qp()
 *   destroy QPN
 *   refuse-destroy QPN           make the driver fail the next one with EBUSY
 *
 * For any QP, as the hardware:
 *   break QPN                    enter ERR silently
 *   refuse-queries QPN           fail every query_qp from now on with EIO
 *   event QPN TYPE               raise an ib_event_type; a fatal one enters ERR
 *   cq-event QPN                 raise CQ_ERR on its send CQ
 *   srq-event QPN                raise SRQ_ERR on its SRQ
 *   complete QPN STATUS FLUSHES  fail one send and flush some more; UD enters SQE,
 *                                any other ERR
 *
 * For the device:
 *   port-event TYPE              raise an ib_event_type on port 1
 *   storm COUNT                  see storm.c; the result is the total raised
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/string.h>

#include "testdev.h"

#define TD_MAX_COMMAND	64
#define TD_MAX_NUMBERS	3

/* A verb, then numbers, then at most one word. */
struct td_command {
	const char *verb;
	u32 numbers[TD_MAX_NUMBERS];
	unsigned int count;
	const char *word;
};

static struct dentry *td_debugfs;

static int td_parse(char *line, struct td_command *command)
{
	char *token;

	*command = (struct td_command) { .verb = strsep(&line, " "), .word = "" };
	while ((token = strsep(&line, " "))) {
		if (*command->word || command->count == TD_MAX_NUMBERS)
			return -EINVAL;
		if (kstrtou32(token, 0, &command->numbers[command->count]))
			command->word = token;
		else
			command->count++;
	}
	return 0;
}

static bool td_is(const struct td_command *command, const char *verb,
		  unsigned int count, const char *word)
{
	return !strcmp(command->verb, verb) && command->count == count &&
	       !strcmp(command->word, word);
}

static int td_refuse_destroy(struct td_qp *qp)
{
	/* The core destroys these itself, and warns if it cannot. */
	if (qp->ibqp.uobject || qp->ibqp.qp_type == IB_QPT_GSI ||
	    qp->ibqp.qp_type == IB_QPT_SMI || qp->ibqp.qp_type == IB_QPT_XRC_TGT)
		return -EOPNOTSUPP;
	qp->refuse_destroy = true;
	return 0;
}

static int td_refuse_queries(struct td_qp *qp)
{
	guard(spinlock_irqsave)(&qp->lock);
	qp->refuse_queries = true;
	return 0;
}

static int td_run_on_qp(struct td_device *td, const struct td_command *command)
{
	const u32 *numbers = command->numbers;
	struct td_qp *qp;

	guard(mutex)(&td->qps_lock);
	qp = td_qp_find(td, numbers[0]);

	if (td_is(command, "break", 1, "")) {
		if (qp)
			td_qp_break(qp);
		return qp ? 0 : -ENOENT;
	}
	if (td_is(command, "event", 2, ""))
		return qp ? td_inject_qp_event(qp, numbers[1]) : -ENOENT;
	if (td_is(command, "cq-event", 1, ""))
		return qp ? td_inject_cq_event(qp) : -ENOENT;
	if (td_is(command, "srq-event", 1, ""))
		return qp ? td_inject_srq_event(qp) : -ENOENT;
	if (td_is(command, "complete", 3, ""))
		return qp ? td_inject_completions(qp, numbers[1], numbers[2]) : -ENOENT;
	if (td_is(command, "refuse-destroy", 1, ""))
		return qp ? td_refuse_destroy(qp) : -ENOENT;
	if (td_is(command, "refuse-queries", 1, ""))
		return qp ? td_refuse_queries(qp) : -ENOENT;
	return -EINVAL;
}

static long td_run(struct td_device *td, const struct td_command *command)
{
	u32 number = command->numbers[0];

	if (td_is(command, "create", 0, ""))
		return td_ulp_create(td, TD_ULP_RC);
	if (td_is(command, "create", 0, "srq"))
		return td_ulp_create(td, TD_ULP_SRQ);
	if (td_is(command, "create", 0, "xrc"))
		return td_ulp_create(td, TD_ULP_XRC);
	if (td_is(command, "create", 0, "ud"))
		return td_ulp_create(td, TD_ULP_UD);
	if (td_is(command, "modify", 1, "err"))
		return td_ulp_modify(number, IB_QPS_ERR);
	if (td_is(command, "modify", 1, "reset"))
		return td_ulp_modify(number, IB_QPS_RESET);
	if (td_is(command, "modify", 1, "rts"))
		return td_ulp_modify(number, IB_QPS_RTS);
	if (td_is(command, "drain", 1, ""))
		return td_ulp_drain(number);
	if (td_is(command, "destroy", 1, ""))
		return td_ulp_destroy(number);
	if (td_is(command, "port-event", 1, ""))
		return td_inject_port_event(td, number);
	if (td_is(command, "storm", 1, ""))
		return td_storm(td, number);
	return td_run_on_qp(td, command);
}

static ssize_t td_control_write(struct file *file, const char __user *from,
				size_t length, loff_t *position)
{
	char line[TD_MAX_COMMAND] = {};
	struct td_command command;
	long result;

	if (length >= sizeof(line))
		return -EINVAL;
	if (copy_from_user(line, from, length))
		return -EFAULT;

	result = td_parse(strim(line), &command) ?:
		 td_run(file_inode(file)->i_private, &command);
	file->private_data = (void *)result;
	if (result < 0)
		return result;
	*position = 0;
	return length;
}

static ssize_t td_control_read(struct file *file, char __user *to, size_t length,
			       loff_t *position)
{
	char text[24];
	int size = scnprintf(text, sizeof(text), "%ld\n", (long)file->private_data);

	return simple_read_from_buffer(to, length, position, text, size);
}

static const struct file_operations td_control_fops = {
	.owner = THIS_MODULE,
	.read = td_control_read,
	.write = td_control_write,
};

void td_control_start(struct td_device *td)
{
	td_debugfs = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("control", 0600, td_debugfs, td, &td_control_fops);
}

/* Waits for the commands that are running. */
void td_control_stop(void)
{
	debugfs_remove(td_debugfs);
}
