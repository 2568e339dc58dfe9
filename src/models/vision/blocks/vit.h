// The vision transformer (ViT) of CLIP and SigLIP: learned positions, and pre-norm layers in which
// every patch sees every other. CLIP's also has a class token, and a norm before its first layer.
#pragma once
#include "models/blocks/attention.h"
#include "models/blocks/mlp.h"
#include "models/blocks/norms.h"
#include "models/vision/tower.h"

namespace plait::models {

struct Vit {
  enum class Kind { clip, siglip };

  Kind kind;
  int image_size;
  int patch_size;
  int layers;
  LayerNorm norm;
  Attention attention;
  PlainMlp mlp;

  int side() const { return image_size / patch_size; }  // In patches.
  int width() const { return attention.hidden_size; }

  // Sets up the tower's input, and records the first `count` layers. Gives transformers'
  // hidden_states: the input of each layer, and then the output of the last.
  std::vector<ValueId> operator()(Builder& b, Tower& tower, int count) const;
  // Records all the layers, and the norm after them.
  ValueId last_hidden_state(Builder& b, Tower& tower) const;

  // Starts a plan with any class token. Throws an Error unless the tile has the tower's size.
  void start_plan(TilePlan& plan) const;
};

Vit read_vit(const Config& stated, Vit::Kind kind);

}  // namespace plait::models
