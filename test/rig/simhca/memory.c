// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Protection domains and memory regions. A region is pinned and mapped into the kernel. */
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "simhca.h"

/* Under this key, which only the kernel's own QPs may use, an address is a kernel pointer. */
#define LOCAL_DMA_KEY 0

struct sim_pd {
	struct ib_pd ibpd;
};

struct sim_region {
	struct ib_mr ibmr;
	struct list_head link;
	struct page **pages;
	int page_count;
	void *bytes;
	u64 iova, length;
	int access;
};

static LIST_HEAD(regions);
static u32 next_key = LOCAL_DMA_KEY + 1;

/* Returns the start of a range, or NULL if its key does not give the QP that access. */
static void *memory_at(const struct sim_qp *qp, struct ib_sge *range, int access)
{
	struct sim_region *region;

	if (range->lkey & SIM_FAST_KEY)
		return sim_fast_memory_at(qp, range, access);
	if (range->lkey == LOCAL_DMA_KEY) {
		if (qp->ibqp.uobject || (access & ~IB_ACCESS_LOCAL_WRITE))
			return NULL;
		return (void *)(uintptr_t)range->addr;
	}
	list_for_each_entry(region, &regions, link) {
		if (region->ibmr.lkey != range->lkey || region->ibmr.pd != qp->ibqp.pd)
			continue;
		if ((region->access & access) != access)
			continue;
		if (sim_covers(region->iova, region->length, range))
			return region->bytes + (range->addr - region->iova);
	}
	return NULL;
}

/*
 * With write access, copies bytes into a range. With any other, copies the range to bytes.
 * An empty range needs no key.
 */
bool sim_copy(const struct sim_qp *qp, struct ib_sge range, u8 *bytes, int access)
{
	while (range.length) {
		struct ib_sge part = range;
		void *memory = memory_at(qp, &part, access);

		if (!memory)
			return false;
		if (access & (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE))
			memcpy(memory, bytes, part.length);
		else
			memcpy(bytes, memory, part.length);
		bytes += part.length;
		range.addr += part.length;
		range.length -= part.length;
	}
	return true;
}

bool sim_gather(const struct sim_qp *qp, const struct ib_sge *sge, int count, u8 *to)
{
	for (; count; count--, sge++) {
		if (!sim_copy(qp, *sge, to, 0))
			return false;
		to += sge->length;
	}
	return true;
}

bool sim_scatter(const struct sim_qp *qp, const struct ib_sge *sge, int count,
		 const u8 *from, u32 length)
{
	for (; count && length; count--, sge++) {
		struct ib_sge part = { sge->addr, min(length, sge->length), sge->lkey };

		if (!sim_copy(qp, part, (u8 *)from, IB_ACCESS_LOCAL_WRITE))
			return false;
		from += part.length;
		length -= part.length;
	}
	return length == 0;
}

static bool pin(struct sim_region *region, u64 start)
{
	int wanted = DIV_ROUND_UP(offset_in_page(start) + region->length, PAGE_SIZE);
	void *mapping;

	region->pages = kvcalloc(wanted, sizeof(*region->pages), GFP_KERNEL);
	if (!region->pages)
		return false;
	region->page_count = pin_user_pages_fast(start & PAGE_MASK, wanted,
						 FOLL_WRITE | FOLL_LONGTERM, region->pages);
	if (region->page_count != wanted)
		return false;
	mapping = vmap(region->pages, wanted, VM_MAP, PAGE_KERNEL);
	if (!mapping)
		return false;
	region->bytes = mapping + offset_in_page(start);
	return true;
}

/* Frees a region, also one whose pages could not all be pinned. */
static void release(struct sim_region *region)
{
	if (region->bytes)
		vunmap(PTR_ALIGN_DOWN(region->bytes, PAGE_SIZE));
	if (region->page_count > 0)
		unpin_user_pages_dirty_lock(region->pages, region->page_count, true);
	kvfree(region->pages);
	kfree(region);
}

static struct ib_mr *sim_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova,
				     int access, struct ib_udata *udata)
{
	struct sim_region *region = kzalloc(sizeof(*region), GFP_KERNEL);
	unsigned long flags;

	if (!region)
		return ERR_PTR(-ENOMEM);
	region->iova = iova;
	region->length = length;
	region->access = access;
	if (!pin(region, start)) {
		release(region);
		return ERR_PTR(-EFAULT);
	}

	spin_lock_irqsave(&sim_lock, flags);
	region->ibmr.lkey = next_key++;
	region->ibmr.rkey = region->ibmr.lkey;
	list_add(&region->link, &regions);
	spin_unlock_irqrestore(&sim_lock, flags);
	return &region->ibmr;
}

static int sim_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct sim_region *region = container_of(ibmr, struct sim_region, ibmr);
	unsigned long flags;

	if (ibmr->lkey & SIM_FAST_KEY)
		return sim_fast_dereg_mr(ibmr);

	spin_lock_irqsave(&sim_lock, flags);
	list_del(&region->link);
	spin_unlock_irqrestore(&sim_lock, flags);
	release(region);
	return 0;
}

/* The core insists on this verb, but never calls it where there is a local DMA key. */
static struct ib_mr *sim_get_dma_mr(struct ib_pd *ibpd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

/* A protection domain has no state. The checks only compare pointers to it. */
static int sim_accept_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	return 0;
}

const struct ib_device_ops sim_memory_ops = {
	.alloc_pd = sim_accept_pd,
	.dealloc_pd = sim_accept_pd,
	.reg_user_mr = sim_reg_user_mr,
	.dereg_mr = sim_dereg_mr,
	.get_dma_mr = sim_get_dma_mr,
	INIT_RDMA_OBJ_SIZE(ib_pd, sim_pd, ibpd),
};
