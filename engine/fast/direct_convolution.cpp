#include "engine/fast/direct_convolution.hpp"

#include "engine/fast/onednn.hpp"

namespace caffe::fast {
namespace {

using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

}  // namespace

using namespace onednn;

DirectConvolution::DirectConvolution(const ConvolutionShape& shape)
    : input_({shape.images, shape.channels, shape.y.in, shape.x.in}, kFloat, Tag::nhwc),
      output_({shape.images, shape.outputs, shape.y.out, shape.x.out}, kFloat, Tag::nhwc),
      bias_({shape.outputs}, kFloat, Tag::x),
      strides_{shape.y.stride, shape.x.stride},
      gaps_{shape.y.dilation - 1, shape.x.dilation - 1},
      padding_{shape.y.pad, shape.x.pad} {
  dnnl::memory::dims sizes{shape.outputs / shape.groups, shape.channels / shape.groups,
                           shape.y.kernel, shape.x.kernel};
  if (shape.groups > 1) sizes.insert(sizes.begin(), shape.groups);
  caffe_weights_ = {sizes, kFloat, shape.groups > 1 ? Tag::goihw : Tag::oihw};
  any_weights_ = {sizes, kFloat, Tag::any};
}

dnnl::convolution_forward::primitive_desc DirectConvolution::DescribeForward(bool relu) const {
  dnnl::post_ops epilogue;
  if (relu) epilogue.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(epilogue);
  return {Engine(),     dnnl::prop_kind::forward_inference,
          kDirect,      input_,
          any_weights_, bias_,
          output_,      strides_,
          gaps_,        padding_,
          padding_,     attributes};
}

void DirectConvolution::SetWeights(const float* weights, bool relu) {
  if (!forward_ || relu != relu_) {
    const auto description = DescribeForward(relu);
    forward_ = dnnl::convolution_forward(description);
    packed_weights_ = {description.weights_desc(), Engine()};
    relu_ = relu;
  }
  Convert(Wrap(caffe_weights_, weights), packed_weights_);
}

void DirectConvolution::Forward(const float* x, const float* bias, float* y) {
  Run(forward_, {{DNNL_ARG_SRC, Wrap(input_, x)},
                 {DNNL_ARG_WEIGHTS, packed_weights_},
                 {DNNL_ARG_BIAS, Wrap(bias_, bias)},
                 {DNNL_ARG_DST, Wrap(output_, y)}});
}

// oneDNN caches primitives, so creating the backward ones at each call costs only a look-up.
void DirectConvolution::BackwardData(const float* weights, const float* dy, float* dx) {
  const dnnl::convolution_backward_data::primitive_desc description(
      Engine(), kDirect, input_, any_weights_, output_, strides_, gaps_, padding_, padding_,
      DescribeForward(false));
  Run(dnnl::convolution_backward_data(description),
      {{DNNL_ARG_DIFF_DST, Wrap(output_, dy)},
       {DNNL_ARG_WEIGHTS, As(description.weights_desc(), Wrap(caffe_weights_, weights))},
       {DNNL_ARG_DIFF_SRC, Wrap(input_, dx)}});
}

void DirectConvolution::AddWeightGradient(const float* x, const float* dy, float* dw) {
  const dnnl::convolution_backward_weights::primitive_desc description(
      Engine(), kDirect, input_, any_weights_, output_, strides_, gaps_, padding_, padding_,
      DescribeForward(false));
  const dnnl::memory gradient(description.diff_weights_desc(), Engine());
  Run(dnnl::convolution_backward_weights(description), {{DNNL_ARG_SRC, Wrap(input_, x)},
                                                        {DNNL_ARG_DIFF_DST, Wrap(output_, dy)},
                                                        {DNNL_ARG_DIFF_WEIGHTS, gradient}});
  Convert(gradient, Wrap(caffe_weights_, dw), true);
}

}  // namespace caffe::fast
