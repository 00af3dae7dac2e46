// SPDX-License-Identifier: GPL-2.0

#include <linux/spinlock.h>

/* A softirq has bottom halves off until it returns. Doing so again costs as much as the lock. */
__rust_helper void rust_helper_spin_lock_bh(spinlock_t *lock)
{
	if (in_serving_softirq())
		spin_lock(lock);
	else
		spin_lock_bh(lock);
}

__rust_helper void rust_helper_spin_unlock_bh(spinlock_t *lock)
{
	if (in_serving_softirq())
		spin_unlock(lock);
	else
		spin_unlock_bh(lock);
}

__rust_helper int rust_helper_spin_trylock_bh(spinlock_t *lock)
{
	return in_serving_softirq() ? spin_trylock(lock) : spin_trylock_bh(lock);
}
