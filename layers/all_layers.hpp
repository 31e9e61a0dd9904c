// The one list of adaptation layers.
#pragma once

#include "layers/domain_confusion_loss_layer.hpp"
#include "layers/entropy_loss_layer.hpp"
#include "layers/gradient_scaler_layer.hpp"
#include "layers/mmd_loss_layer.hpp"
#include "layers/outer_product_layer.hpp"

#define FOR_EACH_ADAPTATION_LAYER(DO) \
  DO(DomainConfusionLoss);            \
  DO(EntropyLoss);                    \
  DO(GradientScaler);                 \
  DO(MMDLoss);                        \
  DO(OuterProduct)
