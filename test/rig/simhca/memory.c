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

static bool covers(const struct sim_region *region, u64 addr, u64 length)
{
	return addr >= region->iova && length <= region->length &&
	       addr - region->iova <= region->length - length;
}

/* Returns the bytes at an address, or NULL if the key does not give the QP that access. */
void *sim_memory_at(const struct sim_qp *qp, u32 key, u64 addr, u64 length, int access)
{
	struct sim_region *region;

	if (key == LOCAL_DMA_KEY) {
		if (qp->ibqp.uobject || (access & ~IB_ACCESS_LOCAL_WRITE))
			return NULL;
		return (void *)(uintptr_t)addr;
	}
	list_for_each_entry(region, &regions, link)
		if (region->ibmr.lkey == key && region->ibmr.pd == qp->ibqp.pd &&
		    (region->access & access) == access && covers(region, addr, length))
			return region->bytes + (addr - region->iova);
	return NULL;
}

bool sim_gather(const struct sim_qp *qp, const struct ib_sge *sge, int count, u8 *to)
{
	for (; count; count--, sge++) {
		void *from = sim_memory_at(qp, sge->lkey, sge->addr, sge->length, 0);

		if (!from)
			return false;
		memcpy(to, from, sge->length);
		to += sge->length;
	}
	return true;
}

bool sim_scatter(const struct sim_qp *qp, const struct ib_sge *sge, int count,
		 const u8 *from, u32 length)
{
	for (; count && length; count--, sge++) {
		u32 part = min(length, sge->length);
		void *to = sim_memory_at(qp, sge->lkey, sge->addr, part, IB_ACCESS_LOCAL_WRITE);

		if (!to)
			return false;
		memcpy(to, from, part);
		from += part;
		length -= part;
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

/* Also undoes a pin that failed half way. */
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

/* A protection domain is nothing but its identity. */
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
