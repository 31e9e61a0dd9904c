// Which record a batch's row holds: a function of the run's seed, and so the same after resuming.
#pragma once

#include <numeric>

#include "caffe/common.hpp"
#include "engine/base/random.hpp"
#include "engine/base/run.hpp"

namespace caffe {

// Counts on across epochs. Solvers of several ranks take turns in training.
inline int64_t PositionOf(int64_t batch, int batch_size, int row, Phase phase) {
  const int64_t position = batch * batch_size + row;
  return phase == TRAIN ? position * Caffe::solver_count() + Caffe::solver_rank() : position;
}

inline uint64_t EpochKey(uint32_t stream, int64_t epoch) {
  return Draw(Draw(~Run::Get().seed, stream), epoch);
}

// Call before creating layer `index`. An ImageData or HDF5Data layer that names no stream gets one
// of its own. Were two lists in class order shuffled alike, the labels of one would describe the
// other's batches.
inline constexpr uint32_t kFirstOwnStream = 1u << 31;
inline void ChooseStream(NetParameter* net, int index) {
  const auto is_list = [](const LayerParameter& layer) {
    return layer.type() == "ImageData" || layer.type() == "HDF5Data";
  };
  const auto choose = [&](auto* options) {
    if (options->has_shuffle_stream()) return;
    const auto first = net->layer().begin();
    options->set_shuffle_stream(kFirstOwnStream + std::count_if(first, first + index, is_list));
  };
  LayerParameter* layer = net->mutable_layer(index);
  if (layer->type() == "ImageData") choose(layer->mutable_image_data_param());
  if (layer->type() == "HDF5Data") choose(layer->mutable_hdf5_data_param());
}

// A random order of `count` things, kept until the key changes.
class Shuffle {
 public:
  int64_t At(uint64_t key, int64_t count, int64_t index) {
    if (key != key_ || count != int64_t(order_.size())) {
      key_ = key;
      order_.resize(count);
      std::iota(order_.begin(), order_.end(), 0);
      for (int64_t i = count - 1; i > 0; --i) std::swap(order_[i], order_[Draw(key, i) % (i + 1)]);
    }
    return order_[index];
  }

 private:
  uint64_t key_ = 0;
  vector<int64_t> order_;
};

}  // namespace caffe
