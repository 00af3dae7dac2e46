// SPDX-License-Identifier: GPL-2.0

#include <rdma/ib_verbs.h>

#if IS_ENABLED(CONFIG_INFINIBAND)

__rust_helper void rust_helper_ib_device_get(struct ib_device *dev)
{
	refcount_inc(&dev->refcount);
}

__rust_helper bool rust_helper_ib_device_has_kverbs(const struct ib_device *dev)
{
	return dev->kverbs_provider;
}

__rust_helper bool rust_helper_ib_device_uses_dim(const struct ib_device *dev)
{
	return dev->ops.modify_cq && dev->use_cq_dim;
}

__rust_helper bool rust_helper_rdma_is_port_valid(const struct ib_device *dev,
						  u32 port)
{
	return rdma_is_port_valid(dev, port);
}

__rust_helper bool rust_helper_rdma_protocol_roce(const struct ib_device *dev,
						  u32 port)
{
	return rdma_protocol_roce(dev, port);
}

__rust_helper int rust_helper_ib_post_send(struct ib_qp *qp,
					   const struct ib_send_wr *wr,
					   const struct ib_send_wr **bad_wr)
{
	return ib_post_send(qp, wr, bad_wr);
}

__rust_helper int rust_helper_ib_post_recv(struct ib_qp *qp,
					   const struct ib_recv_wr *wr,
					   const struct ib_recv_wr **bad_wr)
{
	return ib_post_recv(qp, wr, bad_wr);
}

__rust_helper int rust_helper_ib_post_srq_recv(struct ib_srq *srq,
					       const struct ib_recv_wr *wr,
					       const struct ib_recv_wr **bad_wr)
{
	return ib_post_srq_recv(srq, wr, bad_wr);
}

__rust_helper int rust_helper_ib_poll_cq(struct ib_cq *cq, int count,
					 struct ib_wc *wc)
{
	return ib_poll_cq(cq, count, wc);
}

__rust_helper int rust_helper_ib_req_notify_cq(struct ib_cq *cq,
					       enum ib_cq_notify_flags flags)
{
	return ib_req_notify_cq(cq, flags);
}

__rust_helper int rust_helper_ib_dma_alignment(void)
{
	return dma_get_cache_alignment();
}

__rust_helper u64 rust_helper_ib_dma_map_single(struct ib_device *dev,
						void *data, size_t size,
						enum dma_data_direction dir)
{
	return ib_dma_map_single(dev, data, size, dir);
}

__rust_helper int rust_helper_ib_dma_mapping_error(struct ib_device *dev,
						   u64 addr)
{
	return ib_dma_mapping_error(dev, addr);
}

__rust_helper u64 rust_helper_ib_dma_map_page(struct ib_device *dev,
					      struct page *page,
					      unsigned long offset, size_t size,
					      enum dma_data_direction dir)
{
	return ib_dma_map_page(dev, page, offset, size, dir);
}

__rust_helper void rust_helper_ib_dma_unmap_page(struct ib_device *dev,
						 u64 addr, size_t size,
						 enum dma_data_direction dir)
{
	ib_dma_unmap_page(dev, addr, size, dir);
}

__rust_helper struct page *rust_helper_ib_page_alloc(gfp_t gfp,
						     unsigned int order)
{
	return alloc_pages((gfp & ~__GFP_HIGHMEM) | __GFP_COMP | __GFP_NOWARN,
			   order);
}

__rust_helper void *rust_helper_ib_page_address(const struct page *page)
{
	return page_address(page);
}

__rust_helper bool rust_helper_ib_page_copy(void *to, const struct page *page,
					    u32 offset, u32 len)
{
	if (IS_ENABLED(CONFIG_HIGHMEM))
		return false;
	memcpy(to, page_address(page) + offset, len);
	return true;
}

/* Calls @change once for each folio that has some of those bytes. */
static __always_inline void ib_apply_to_folios(struct page *page, u32 offset,
					       u32 len,
					       void (*change)(struct folio *))
{
	struct page *last;

	if (likely(offset + len <= PAGE_SIZE))
		return change(page_folio(page));

	last = page + (offset + len - 1) / PAGE_SIZE;
	page += offset / PAGE_SIZE;
	do {
		struct folio *folio = page_folio(page);

		page = folio_page(folio, folio_nr_pages(folio));
		change(folio);
	} while (page <= last);
}

__rust_helper void rust_helper_ib_pages_get(struct page *page, u32 offset, u32 len)
{
	ib_apply_to_folios(page, offset, len, folio_get);
}

__rust_helper void rust_helper_ib_pages_put(struct page *page, u32 offset, u32 len)
{
	ib_apply_to_folios(page, offset, len, folio_put);
}

__rust_helper bool rust_helper_ib_dma_need_sync(struct ib_device *dev, u64 addr)
{
	return !ib_uses_virt_dma(dev) && dma_need_sync(dev->dma_device, addr);
}

__rust_helper void rust_helper_ib_dma_unmap_single(struct ib_device *dev,
						   u64 addr, size_t size,
						   enum dma_data_direction dir)
{
	ib_dma_unmap_single(dev, addr, size, dir);
}

__rust_helper void
rust_helper_ib_dma_sync_single_for_cpu(struct ib_device *dev, u64 addr,
				       size_t size, enum dma_data_direction dir)
{
	ib_dma_sync_single_for_cpu(dev, addr, size, dir);
}

__rust_helper void
rust_helper_ib_dma_sync_single_for_device(struct ib_device *dev, u64 addr,
					  size_t size,
					  enum dma_data_direction dir)
{
	ib_dma_sync_single_for_device(dev, addr, size, dir);
}

#endif
