// SPDX-License-Identifier: GPL-2.0

#include <linux/cgroup.h>
#include <linux/irq_poll.h>
#include <linux/kexec.h>
#include <linux/oom.h>
#include <linux/panic_notifier.h>
#include <linux/proc_fs.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/siphash.h>
#include <linux/timekeeping.h>
#include <linux/utsname.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>
#include <net/net_namespace.h>

/* One call for both, since the ring pays for each: the CPU, and the thread above it. */
u64 rdma_helper_get_cpu_and_thread(void)
{
	u64 cpu = get_cpu();

	return in_task() ? cpu | (u64)current->pid << 32 : cpu;
}

void rdma_helper_put_cpu(void)
{
	put_cpu();
}

bool rdma_helper_cpu_possible(unsigned int cpu)
{
	return cpu_possible(cpu);
}

void *rdma_helper_vmalloc_near(size_t size, unsigned int cpu)
{
	return vmalloc_node(size, cpu_to_node(cpu));
}

bool rdma_helper_current_is_oom_victim(void)
{
	return tsk_is_oom_victim(current);
}

void rdma_helper_init_delayed_work(struct delayed_work *work, work_func_t func)
{
	INIT_DELAYED_WORK(work, func);
}

void rdma_helper_queue_delayed_work(struct delayed_work *work, unsigned int delay_ms)
{
	queue_delayed_work(system_dfl_wq, work, msecs_to_jiffies(delay_ms));
}

void rdma_helper_cond_resched(void)
{
	cond_resched();
}

unsigned int rdma_helper_memalloc_noio_save(void)
{
	return memalloc_noio_save();
}

void rdma_helper_memalloc_noio_restore(unsigned int flags)
{
	memalloc_noio_restore(flags);
}

bool rdma_helper_spin_trylock(spinlock_t *lock)
{
	return spin_trylock(lock);
}

void rdma_helper_spin_unlock(spinlock_t *lock)
{
	spin_unlock(lock);
}

struct work_struct *rdma_helper_current_work(void)
{
	return in_task() ? current_work() : NULL;
}

bool rdma_helper_in_serving_softirq(void)
{
	return in_serving_softirq();
}

enum { RDMA_HELPER_WORK_BUSY_RUNNING = WORK_BUSY_RUNNING };

struct workqueue_struct *rdma_helper_alloc_workqueue(const char *name,
						     unsigned int flags,
						     int max_active)
{
	return alloc_workqueue("%s", flags, max_active, name);
}

/* Call under RCU. A thread that has exited may have outlived its leader. */
struct task_struct *rdma_helper_task_leader(struct task_struct *task)
{
	return pid_alive(task) ? task->group_leader : task;
}

/* Call under RCU. */
int rdma_helper_task_cgroup_path(struct task_struct *task, char *buf, size_t len)
{
#ifdef CONFIG_CGROUPS
	return cgroup_path(task_dfl_cgroup(task), buf, len);
#else
	return -EOPNOTSUPP;
#endif
}

bool rdma_helper_kexec_crash_loaded(void)
{
	return kexec_crash_loaded();
}

int rdma_helper_register_panic_notifier(struct notifier_block *block)
{
	return atomic_notifier_chain_register(&panic_notifier_list, block);
}

int rdma_helper_unregister_panic_notifier(struct notifier_block *block)
{
	return atomic_notifier_chain_unregister(&panic_notifier_list, block);
}

struct proc_dir_entry *rdma_helper_proc_net(void)
{
	return init_net.proc_net;
}

void *rdma_helper_pde_data(const struct inode *inode)
{
	return pde_data(inode);
}
