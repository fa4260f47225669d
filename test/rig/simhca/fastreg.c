// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Fast registration: lists of pages that the kernel's storage protocols open to a peer for a while. */
#include "simhca.h"

#define KEY_INDEX	GENMASK(30, 8)	/* the region's user may change the key's low byte */

struct sim_fast_region {
	struct ib_mr ibmr;
	struct list_head link;		/* on valid_regions, or empty */
	u32 key;
	int access, page_count, max_pages;
	u64 pages[];			/* kernel pointers, as DMA is virtual */
};

#define to_fast(mr)	container_of(mr, struct sim_fast_region, ibmr)

static LIST_HEAD(valid_regions);
static atomic_t last_index;

static struct ib_mr *sim_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages)
{
	struct sim_fast_region *region;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EINVAL);
	region = kzalloc(struct_size(region, pages, max_pages), GFP_KERNEL);
	if (!region)
		return ERR_PTR(-ENOMEM);
	INIT_LIST_HEAD(&region->link);
	region->max_pages = max_pages;
	region->ibmr.lkey = SIM_FAST_KEY | FIELD_PREP(KEY_INDEX, atomic_inc_return(&last_index));
	region->ibmr.rkey = region->ibmr.lkey;
	return &region->ibmr;
}

int sim_fast_dereg_mr(struct ib_mr *ibmr)
{
	unsigned long flags;

	spin_lock_irqsave(&sim_lock, flags);
	list_del(&to_fast(ibmr)->link);
	spin_unlock_irqrestore(&sim_lock, flags);
	kfree(to_fast(ibmr));
	return 0;
}

static int add_page(struct ib_mr *ibmr, u64 addr)
{
	struct sim_fast_region *region = to_fast(ibmr);

	if (region->page_count == region->max_pages)
		return -ENOMEM;
	region->pages[region->page_count++] = addr;
	return 0;
}

static int sim_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int count,
			 unsigned int *offset)
{
	to_fast(ibmr)->page_count = 0;
	return ib_sg_to_pages(ibmr, sg, count, offset, add_page);
}

void sim_fast_register(const struct ib_reg_wr *wr)
{
	struct sim_fast_region *region = to_fast(wr->mr);

	region->key = wr->key;
	region->access = wr->access;
	list_move(&region->link, &valid_regions);
}

static struct sim_fast_region *find(const struct sim_qp *qp, u32 key)
{
	struct sim_fast_region *region;

	list_for_each_entry(region, &valid_regions, link)
		if (region->key == key && region->ibmr.pd == qp->ibqp.pd)
			return region;
	return NULL;
}

void sim_fast_invalidate(const struct sim_qp *qp, u32 key)
{
	struct sim_fast_region *region = find(qp, key);

	if (region)
		list_del_init(&region->link);
}

/*
 * Returns the start of a range, and shortens the range to end within that page.
 * Returns NULL if the range's key does not give the QP that access.
 */
void *sim_fast_memory_at(const struct sim_qp *qp, struct ib_sge *range, int access)
{
	struct sim_fast_region *region = find(qp, range->lkey);
	u64 at;

	if (!region || (region->access & access) != access)
		return NULL;
	if (!sim_covers(region->ibmr.iova, region->ibmr.length, range))
		return NULL;

	at = range->addr - round_down(region->ibmr.iova, PAGE_SIZE);
	range->length = min_t(u32, range->length, PAGE_SIZE - offset_in_page(at));
	return (void *)(uintptr_t)region->pages[at / PAGE_SIZE] + offset_in_page(at);
}

const struct ib_device_ops sim_fast_ops = {
	.alloc_mr = sim_alloc_mr,
	.map_mr_sg = sim_map_mr_sg,
};
