// The one list of our layers.
#pragma once

#include "layers/attention_layer.hpp"
#include "layers/coral_loss_layer.hpp"
#include "layers/domain_confusion_loss_layer.hpp"
#include "layers/entropy_loss_layer.hpp"
#include "layers/gelu_layer.hpp"
#include "layers/gradient_scaler_layer.hpp"
#include "layers/jmmd_loss_layer.hpp"
#include "layers/layer_norm_layer.hpp"
#include "layers/mcc_loss_layer.hpp"
#include "layers/mmd_loss_layer.hpp"
#include "layers/outer_product_layer.hpp"
#include "layers/soft_label_loss_layer.hpp"
#include "layers/tokens_layer.hpp"

#define FOR_EACH_LAYER(DO) \
  DO(Attention);           \
  DO(GELU);                \
  DO(LayerNorm);           \
  DO(Tokens);              \
  DO(DomainConfusionLoss); \
  DO(EntropyLoss);         \
  DO(GradientScaler);      \
  DO(CORALLoss);           \
  DO(JMMDLoss);            \
  DO(MCCLoss);             \
  DO(MMDLoss);             \
  DO(OuterProduct);        \
  DO(SoftLabelLoss)
