#include "engine/base/random.hpp"
#include "engine/data/gpu_records.hpp"
#include "engine/gpu/launch.cuh"

namespace caffe::gpu {
namespace {

struct Record {
  const void* values = nullptr;  // on the GPU
  int height, width, label;
  bool is_float;
};

struct Row {
  Record record;
  Crop crop;
};

size_t Aligned(size_t size) { return (size + 15) / 16 * 16; }

template <typename Dtype>
void Apply(const Transform<Dtype>& transform, const Row* rows, const float* mean_values,
           Blob<Dtype>* top) {
  const Dtype *mean_image =
                  transform.param().has_mean_file() ? transform.mean_image().gpu_data() : nullptr,
              scale = transform.param().scale();
  const unsigned means = transform.param().mean_value_size(), channels = top->shape(1),
                 height = top->shape(2), width = top->shape(3);
  constexpr int kLines = 8;  // that a thread does, so that it has several loads in flight
  const unsigned bands = Blocks(height, kLines);
  top->data()->Defer(nullptr);
  Dtype* out = static_cast<Dtype*>(top->data()->gpu_buffer());
  Each(top->count(0, 2) * bands * width, [=] __device__(unsigned i) {
    const unsigned x = i % width, first = i / width % bands * kLines, plane = i / width / bands,
                   c = plane % channels;
    const auto [record, crop] = rows[plane / channels];
    const int start = (c * record.height + crop.top + first) * record.width + crop.left +
                      (crop.mirror ? width - 1 - x : x);
    const Dtype mean = means ? mean_values[c % means] : 0;
    Dtype line[kLines];
#pragma unroll
    for (int y = 0; y < kLines; ++y) {
      const int at = start + min(y, int(height - 1 - first)) * record.width;
      const Dtype value = record.is_float ? static_cast<const float*>(record.values)[at]
                                          : static_cast<const uint8_t*>(record.values)[at];
      line[y] = (value - (mean_image ? mean_image[at] : mean)) * scale;
    }
#pragma unroll
    for (int y = 0; y < kLines; ++y) {
      if (first + y < height) out[(plane * height + first + y) * width + x] = line[y];
    }
  });
}

template <typename Dtype>
class Sender : public Records<Dtype> {
 public:
  Sender(const LmdbRecords& lmdb, const Transform<Dtype>& transform)
      : lmdb_(lmdb), transform_(transform) {
    const auto& means = transform.param().mean_value();
    Upload(means.data(), means.size() * sizeof(float), means_.Hold<float>(means.size()));

    size_t bytes = 0, free, total;
    for (int64_t i = 0; i < lmdb.size(); ++i) bytes += Aligned(lmdb.bytes(i));
    CUDA_CHECK(cudaMemGetInfo(&free, &total));
    const char* limit = getenv("CAFFE_GPU_DATA_MB");
    if (bytes > (limit ? strtoull(limit, nullptr, 10) << 20 : free / 4)) return;
    unused_ = pool_.Hold<char>(bytes);
    kept_.resize(lmdb.size());
  }

  vector<int> Fill(const vector<int64_t>& indices, uint64_t key,
                   const typename Records<Dtype>::Check& check, Blob<Dtype>* top) override {
    // A slot holds the rows' descriptions, and then the records that the GPU lacks.
    const size_t head = Aligned(indices.size() * sizeof(Row));
    struct Fresh {
      size_t offset;
      Record record;
    };
    map<int64_t, Fresh> fresh;
    vector<int64_t> lacking;
    size_t bytes = 0;
    for (int64_t index : indices) {
      if ((unused_ && kept_[index].values) || !fresh.try_emplace(index, Fresh{bytes}).second)
        continue;
      lacking.push_back(index);
      bytes += Aligned(lmdb_.bytes(index));
    }
    char* host = staging_.Next(head + bytes);
    char* slot = slots_[staging_.slot()].template Hold<char>(head + (unused_ ? 0 : bytes));
    char* values = unused_ ? unused_ : slot + head;
    lmdb_.ReadEach(lacking, [&](size_t i, const Datum& datum) {
      check(datum);
      auto& [offset, record] = fresh.at(lacking[i]);
      const bool is_float = datum.data().empty();
      memcpy(host + head + offset,
             is_float ? static_cast<const void*>(datum.float_data().data()) : datum.data().data(),
             is_float ? datum.float_data_size() * sizeof(float) : datum.data().size());
      record = {values + offset, datum.height(), datum.width(), datum.label(), is_float};
    });

    vector<int> labels;
    for (size_t row = 0; row < indices.size(); ++row) {
      const Record& record =
          fresh.count(indices[row]) ? fresh[indices[row]].record : kept_[indices[row]];
      reinterpret_cast<Row*>(host)[row] = {
          record, transform_.Choose(record.height, record.width, Draw(key, row))};
      labels.push_back(record.label);
    }
    CUDA_CHECK(cudaMemcpyAsync(slot, host, head, cudaMemcpyHostToDevice, stream_.get()));
    if (bytes)
      CUDA_CHECK(
          cudaMemcpyAsync(values, host + head, bytes, cudaMemcpyHostToDevice, stream_.get()));
    CUDA_CHECK(cudaEventRecord(arrived_.get(), stream_.get()));
    CUDA_CHECK(cudaStreamWaitEvent(nullptr, arrived_.get()));
    if (unused_) {
      for (const auto& [index, sent] : fresh) kept_[index] = sent.record;
      unused_ += bytes;
    }
    Apply(transform_, reinterpret_cast<const Row*>(slot), means_.get<float>(), top);
    staging_.Done();
    return labels;
  }

 private:
  static constexpr int kSlots = 4;  // batches that the host may be ahead
  const LmdbRecords& lmdb_;
  const Transform<Dtype>& transform_;
  const std::shared_ptr<CUstream_st> stream_ = NewStream();
  const std::shared_ptr<CUevent_st> arrived_ = NewEvent();
  Staging staging_{kSlots};
  Buffer slots_[kSlots], means_, pool_;
  char* unused_ = nullptr;  // in the pool, if there is one
  vector<Record> kept_;
};

}  // namespace

template <typename Dtype>
std::unique_ptr<Records<Dtype>> CreateRecords(const LmdbRecords& lmdb,
                                              const Transform<Dtype>& transform) {
  return std::make_unique<Sender<Dtype>>(lmdb, transform);
}

template std::unique_ptr<Records<float>> CreateRecords(const LmdbRecords&, const Transform<float>&);
template std::unique_ptr<Records<double>> CreateRecords(const LmdbRecords&,
                                                        const Transform<double>&);

}  // namespace caffe::gpu
