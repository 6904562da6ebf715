// SPDX-License-Identifier: GPL-2.0

#include <linux/cgroup.h>
#include <linux/cgroup_rdma.h>
#include <linux/cred.h>
#include <linux/freezer.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/user_namespace.h>

/* Call under RCU. */
uid_t rdma_helper_task_real_uid(struct task_struct *task)
{
	return __kuid_val(__task_cred(task)->uid);
}

static struct user_namespace *outermost_user_ns(struct task_struct *task)
{
	struct user_namespace *ns = __task_cred(task)->user_ns;

	while (ns->level > 1)
		ns = ns->parent;
	return ns;
}

/* Call under RCU. Who made the outermost user namespace around the task; 0 if there is none. */
uid_t rdma_helper_task_user_ns_owner(struct task_struct *task)
{
	return __kuid_val(outermost_user_ns(task)->owner);
}

/* Call under RCU. Who that namespace's root is; -1 if it has none. */
uid_t rdma_helper_task_user_ns_root(struct task_struct *task)
{
	return __kuid_val(make_kuid(outermost_user_ns(task), 0));
}

/* Call under RCU. */
struct task_struct *rdma_helper_find_process(pid_t pid)
{
	return pid_task(find_pid_ns(pid, &init_pid_ns), PIDTYPE_TGID);
}

bool rdma_helper_process_is_stopped(struct task_struct *task)
{
	return READ_ONCE(task->signal->flags) & SIGNAL_STOP_STOPPED;
}

bool rdma_helper_task_is_traced(struct task_struct *task)
{
	return task_is_traced(task);
}

bool rdma_helper_task_is_frozen(struct task_struct *task)
{
	return cgroup_task_frozen(task) || READ_ONCE(task->__state) & TASK_FROZEN;
}

u64 rdma_helper_task_pinned_pages(struct task_struct *task)
{
	u64 pages;

	task_lock(task);
	pages = task->mm ? atomic64_read(&task->mm->pinned_vm) : 0;
	task_unlock(task);
	return pages;
}

int rdma_helper_process_exit_status(struct task_struct *task)
{
	return READ_ONCE(task->signal->group_exit_code);
}

u64 rdma_helper_current_pinned_pages(void)
{
	return current->mm ? atomic64_read(&current->mm->pinned_vm) : 0;
}

unsigned long rdma_helper_current_memlock(void)
{
	return rlimit(RLIMIT_MEMLOCK);
}

/* Unlike capable(), this neither audits nor marks the task. */
bool rdma_helper_current_has_ipc_lock(void)
{
	return current_user_ns() == &init_user_ns && cap_raised(current_cap(), CAP_IPC_LOCK);
}

/* Call under RCU. The pools of the current task's rdma cgroup, or of an ancestor. */
struct list_head *rdma_helper_rdmacg_pools(unsigned int levels_up)
{
#ifdef CONFIG_CGROUP_RDMA
	struct cgroup_subsys_state *css = task_css(current, rdma_cgrp_id);

	while (css && levels_up--)
		css = css->parent;
	return css ? &container_of(css, struct rdma_cgroup, css)->rpools : NULL;
#else
	return NULL;
#endif
}
