#include "engine/data/transform.hpp"

#include "caffe/util/io.hpp"
#include "engine/base/parallel_for.hpp"
#include "engine/base/random.hpp"

namespace caffe {

template <typename Dtype>
Transform<Dtype>::Transform(const TransformationParameter& param, Phase phase)
    : param_(param), phase_(phase) {
  if (!param.has_mean_file()) return;
  REQUIRE(param.mean_value_size() == 0) << "give mean_file or mean_value, not both.";
  BlobProto mean;
  ReadProtoFromBinaryFileOrDie(param.mean_file(), &mean);
  mean_image_.FromProto(mean);
  REQUIRE(mean_image_.num_axes() >= 3 && mean_image_.count() > 0)
      << param.mean_file() << " is not a mean image.";
}

template <typename Dtype>
vector<int> Transform<Dtype>::Shape(const Datum& datum) const {
  const int channels = datum.channels(), height = datum.height(), width = datum.width();
  const auto size = [&] {
    return (errors::Message() << channels << " x " << height << " x " << width).str();
  };
  const int64_t values = datum.data().empty() ? datum.float_data_size() : datum.data().size();
  REQUIRE(std::min({channels, height, width}) > 0 && double(channels) * height * width == values)
      << "a record of size " << size() << " holds " << values << " values.";
  REQUIRE(!param_.has_mean_file() ||
          (mean_image_.shape(-3) == channels && mean_image_.shape(-2) == height &&
           mean_image_.shape(-1) == width))
      << "the records are " << size() << ", but " << param_.mean_file() << " has the shape "
      << mean_image_.shape_string() << ".";
  REQUIRE(param_.mean_value_size() <= 1 || param_.mean_value_size() == channels)
      << "there are " << param_.mean_value_size() << " mean values for " << channels
      << " channels.";
  const int64_t crop = param_.crop_size();
  REQUIRE(crop <= std::min(height, width))
      << "cannot crop " << crop << " from records of " << size() << ".";
  return {channels, crop ? int(crop) : height, crop ? int(crop) : width};
}

template <typename Dtype>
Crop Transform<Dtype>::Choose(int height, int width, uint64_t key) const {
  const auto offset = [&](int size, int draw) {
    const int spare = param_.crop_size() ? size - param_.crop_size() : 0;
    return phase_ == TRAIN ? int(Draw(key, draw) % (spare + 1)) : spare / 2;
  };
  return {offset(height, 0), offset(width, 1), param_.mirror() && Draw(key, 2) % 2};
}

template <typename Dtype>
void Transform<Dtype>::Apply(const Datum& datum, uint64_t key, Dtype* out) const {
  if (datum.data().empty()) return Apply(datum, datum.float_data().data(), key, out);
  Apply(datum, reinterpret_cast<const uint8_t*>(datum.data().data()), key, out);
}

template <typename Dtype>
template <typename Value>
void Transform<Dtype>::Apply(const Datum& datum, const Value* values, uint64_t key,
                             Dtype* out) const {
  const int crop = param_.crop_size(), full_height = datum.height(), full_width = datum.width();
  const int height = crop ? crop : full_height, width = crop ? crop : full_width;
  const Crop chosen = Choose(full_height, full_width, key);
  const Dtype scale = param_.scale();
  const Dtype* mean_image = param_.has_mean_file() ? mean_image_.cpu_data() : nullptr;
  const int means = param_.mean_value_size();
  const float* mean_values = param_.mean_value().data();

  if (full_height * full_width == 1 && !mean_image && !means) {  // a feature vector
    return Vectorised(0, datum.channels(), [=](int64_t, int64_t count) {
      for (int64_t i = 0; i < count; ++i) out[i] = values[i] * scale;
    });
  }
  Vectorised(0, datum.channels(), [=](int64_t, int64_t channels) {
    for (int64_t c = 0; c < channels; ++c) {
      const Dtype mean_value = means ? mean_values[c % means] : 0;
      for (int y = 0; y < height; ++y) {
        const int64_t start = (c * full_height + chosen.top + y) * full_width + chosen.left;
        const Value* __restrict in = values + start;
        Dtype* __restrict row = out + (c * height + y) * width;
        if (mean_image) {
          for (int x = 0; x < width; ++x) row[x] = (in[x] - mean_image[start + x]) * scale;
        } else {
          for (int x = 0; x < width; ++x) row[x] = (in[x] - mean_value) * scale;
        }
        if (chosen.mirror) std::reverse(row, row + width);
      }
    }
  });
}

INSTANTIATE_CLASS(Transform);

}  // namespace caffe
