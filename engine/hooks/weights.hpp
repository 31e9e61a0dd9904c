// Loading pretrained weights, without leaving a net silently random.
#pragma once

#include "caffe/net.hpp"

namespace caffe {

// `files` is a list with commas. Refuses a file that fits no layer, and a layer that would neither
// be loaded nor trained. Logs the layers that stay new.
template <typename Dtype>
void LoadWeights(Net<Dtype>* net, const string& files);
// Returns the layers that stay new. With `lenient`, those need not be trained.
template <typename Dtype>
vector<string> LoadWeights(Net<Dtype>* net, const vector<string>& files, bool lenient = false);

// A solver's test net takes the training net's weights, and from `files` those it alone has.
template <typename Dtype>
void ShareWeights(Net<Dtype>* test_net, const Net<Dtype>& train_net, const string& files);

}  // namespace caffe
