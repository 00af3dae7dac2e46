// SPDX-License-Identifier: GPL-2.0

#include <linux/cpumask.h>
#include <linux/irq_work.h>
#include <linux/preempt.h>

#ifdef CONFIG_IRQ_WORK

__rust_helper void rust_helper_init_irq_work(struct irq_work *work,
					     void (*func)(struct irq_work *))
{
	init_irq_work(work, func);
}

__rust_helper bool rust_helper_irq_work_queue_near(struct irq_work *work,
						   unsigned int cpu)
{
	/* Keeps the CPU online between the test and the queueing. */
	guard(preempt)();

	if (cpu < nr_cpu_ids && cpu_online(cpu))
		return irq_work_queue_on(work, cpu);
	return irq_work_queue(work);
}

#endif
