#include "engine/load/use_marks.h"

namespace plait::engine {

std::vector<formats::hub::UseMark> mark_as_used(const ModelSet& models) {
  std::vector<formats::hub::UseMark> marks;
  for (const ModelSpec& model : models) {
    marks.emplace_back(model.files.repository());
    if (!model.lora.empty()) marks.emplace_back(formats::ModelFiles(model.lora).repository());
    for (const ModelSpec::Adapter& adapter : model.adapters) {
      marks.emplace_back(formats::ModelFiles(adapter.path).repository());
    }
  }
  return marks;
}

}  // namespace plait::engine
