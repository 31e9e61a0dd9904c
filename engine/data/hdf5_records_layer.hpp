// HDF5Data, made a RecordSource: tests score each row once, and training resumes where it was.
// As upstream does, shuffling mixes the files, and the rows within each.
#pragma once

#include "caffe/layers/hdf5_data_layer.hpp"
#include "caffe/util/hdf5.hpp"
#include "engine/data/order.hpp"

namespace caffe {

template <typename Dtype>
class Hdf5RecordsLayer : public HDF5DataLayer<Dtype>, public RecordSource {
 public:
  using Blobs = const vector<Blob<Dtype>*>&;
  using HDF5DataLayer<Dtype>::HDF5DataLayer;

  void LayerSetUp(Blobs bottom, Blobs top) override {
    HDF5DataLayer<Dtype>::LayerSetUp(bottom, top);
    loaded_ = this->file_permutation_[0];
    rows_ = batch_size();
    for (const string& file : this->hdf_filenames_) sizes_.push_back(RowsIn(file));
    records_ = std::accumulate(sizes_.begin(), sizes_.end(), int64_t(0));
    REQUIRE(rows_ > 0 && records_ > 0) << "there are no rows, or batch_size is 0.";
  }

  void Reshape(Blobs, Blobs top) override {
    for (Blob<Dtype>* blob : top) {
      vector<int> shape = blob->shape();
      shape[0] = rows_;
      blob->Reshape(shape);
    }
  }

  int64_t records() const override { return records_; }
  int batch_size() const override { return options().batch_size(); }
  void Seek(int64_t batch) override { batch_ = batch; }
  void Shorten(int rows) override { rows_ = rows; }

 protected:
  void Forward_cpu(Blobs, Blobs top) override {
    for (int row = 0; row < rows_; ++row) {
      const int64_t index = Load(PositionOf(batch_, batch_size(), row, this->phase_));
      for (size_t i = 0; i < top.size(); ++i) {
        const int size = top[i]->count(1);
        REQUIRE(this->hdf_blobs_[i]->count(1) == size)
            << this->hdf_filenames_[loaded_] << " has rows of another size.";
        std::copy_n(this->hdf_blobs_[i]->cpu_data() + index * size, size,
                    top[i]->mutable_cpu_data() + row * size);
      }
    }
    ++batch_;
  }
  void Forward_gpu(Blobs bottom, Blobs top) override { Forward_cpu(bottom, top); }

 private:
  const HDF5DataParameter& options() const { return this->layer_param_.hdf5_data_param(); }

  int64_t RowsIn(const string& path) const {
    const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
    REQUIRE(file >= 0) << "Cannot open the HDF5 file " << path << ".";
    hsize_t shape[H5S_MAX_RANK] = {};
    const herr_t status =
        H5LTget_dataset_info(file, this->layer_param_.top(0).c_str(), shape, nullptr, nullptr);
    H5Fclose(file);
    REQUIRE(status >= 0) << path << " has no data set '" << this->layer_param_.top(0) << "'.";
    return shape[0];
  }

  // Loads the file that holds this position, and returns the row in it.
  int64_t Load(int64_t position) {
    const uint64_t key = EpochKey(options().shuffle_stream(), position / records_);
    // A stream that was asked for has the Data layer's order, so that the two stay paired.
    const bool by_file = options().shuffle() && options().shuffle_stream() >= kFirstOwnStream;
    int64_t row = position % records_, file = 0;
    if (options().shuffle() && !by_file) row = within_.At(key, records_, row);
    for (int64_t i = 0;; ++i, row -= sizes_[file]) {
      file = by_file ? files_.At(key, sizes_.size(), i) : i;
      if (row < sizes_[file]) break;
    }
    if (file != loaded_) this->LoadHDF5FileData(this->hdf_filenames_[loaded_ = file].c_str());
    return by_file ? within_.At(Draw(~key, file), sizes_[file], row) : row;
  }

  vector<int64_t> sizes_;
  int64_t records_ = 0, batch_ = 0, loaded_ = 0;
  int rows_ = 0;
  Shuffle files_, within_;
};

}  // namespace caffe
