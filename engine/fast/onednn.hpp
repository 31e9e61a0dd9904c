// Shorthands for oneDNN on the CPU, where primitives run synchronously.
#pragma once

#include <dnnl.hpp>

namespace caffe::fast::onednn {

inline const dnnl::engine& Engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

inline dnnl::memory Wrap(const dnnl::memory::desc& layout, const void* data) {
  return {layout, Engine(), const_cast<void*>(data)};
}

inline void Execute(const dnnl::primitive& primitive,
                    const std::unordered_map<int, dnnl::memory>& arguments) {
  thread_local dnnl::stream stream(Engine());
  primitive.execute(stream, arguments);
  stream.wait();
}

// to = from, or with `add` to + from, across layouts and types.
inline void Convert(const dnnl::memory& from, const dnnl::memory& to, bool add = false) {
  dnnl::post_ops sum;
  if (add) sum.append_sum();
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(sum);
  Execute(dnnl::reorder(from, to, attributes), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

// `from` itself if it has that layout, or else a copy.
inline dnnl::memory As(const dnnl::memory::desc& layout, const dnnl::memory& from) {
  if (from.get_desc() == layout) return from;
  const dnnl::memory to(layout, Engine());
  Convert(from, to);
  return to;
}

}  // namespace caffe::fast::onednn
