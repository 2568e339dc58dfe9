#include "engine/runtime/residency.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace plait::engine {
namespace {

constexpr Residency::Ticket kAfterAllTickets = std::numeric_limits<Residency::Ticket>::max();

}  // namespace

Residency::Ticket Residency::Model::first_ticket() const {
  return waiting.empty() ? kAfterAllTickets : waiting.begin()->first;
}

// A load that somebody waits for is never thrown away.
bool Residency::Model::is_idle_for(Ticket ticket) const {
  return state == State::loading ? waiting.empty() : holders == 0 && first_ticket() > ticket;
}

void Residency::define(ModelId id, PlaceBytes bytes, double keep_alive) {
  Model& model = models_[id];
  PLAIT_CHECK(model.state == State::unloaded && fits_in(bytes, capacity_));
  model.id = id;
  model.bytes = std::move(bytes);
  model.usual_keep_alive = model.keep_alive = keep_alive;
}

bool Residency::try_start_load(ModelId id) {
  Model& model = models_.at(id);
  if (model.state != State::unloaded || !fits({&model}, {})) return false;
  model.state = State::loading;
  return true;
}

void Residency::request(Ticket ticket, ModelId id, std::optional<double> keep_alive) {
  models_.at(id).waiting.emplace(ticket, keep_alive);
}

void Residency::release(Ticket ticket, ModelId id, double now) {
  Model& model = models_.at(id);
  if (model.waiting.erase(ticket) > 0) return;
  PLAIT_CHECK(model.holders > 0);
  --model.holders;
  model.last_use = ++uses_;
  model.idle_since = now;
}

void Residency::expire(ModelId id) {
  if (state(id) == State::loading || state(id) == State::loaded) models_.at(id).keep_alive = 0;
}

void Residency::retire(ModelId id) {
  if (state(id) == State::loaded) models_.at(id).is_retired = true;
}

void Residency::on_loaded(ModelId id, double now) {
  Model& model = models_.at(id);
  PLAIT_CHECK(model.state == State::loading);
  model.state = State::loaded;
  model.is_fresh = true;
  model.last_use = ++uses_;
  model.idle_since = now;
}

std::vector<Residency::Ticket> Residency::on_load_failed(ModelId id) {
  std::vector<Ticket> failed;
  for (const auto& entry : std::exchange(models_.at(id).waiting, {})) failed.push_back(entry.first);
  on_unloaded(id);
  return failed;
}

void Residency::on_unloaded(ModelId id) {
  Model& model = models_.at(id);
  PLAIT_CHECK(model.holders == 0);
  model.state = State::unloaded;
  model.keep_alive = model.usual_keep_alive;
  model.is_fresh = model.is_retired = model.gives_way = false;
}

Residency::Actions Residency::decide(double now) {
  Actions actions;
  for (Model* model : in_state(State::loaded)) {
    if (std::exchange(model->is_fresh, false)) grant(*model, kAfterAllTickets, actions);
    const bool has_expired = model->waiting.empty() && now >= model->idle_since + model->keep_alive;
    if (model->holders == 0 && (has_expired || model->is_retired)) unload(*model, actions);
  }
  start_loads(actions);
  for (Model* model : in_state(State::loaded)) {
    grant(*model, model->gives_way ? next_->first_ticket() : kAfterAllTickets, actions);
  }
  return actions;
}

void Residency::start_loads(Actions& actions) {
  Models wanted = in_state(State::unloaded);
  std::erase_if(wanted, [](const Model* model) { return model->waiting.empty(); });
  std::ranges::sort(wanted, {}, &Model::first_ticket);
  Model* next = nullptr;
  for (Model* model : wanted) {
    bool may_load = fits({model}, {});
    if (may_load && next != nullptr) {
      // A later model goes ahead only into memory that the next one will not need.
      Models leaving;
      for (auto& [id, other] : models_) {
        if (other.gives_way || other.state == State::unloading) leaving.push_back(&other);
      }
      may_load = fits({model, next}, leaving);
    }
    if (may_load) {
      model->state = State::loading;
      actions.loads.push_back(model->id);
    } else if (next == nullptr) {
      next = model;
      if (next != next_) keep_all();
      make_room(*next, actions);
    }
  }
  if (next == nullptr) keep_all();
  next_ = next;
}

void Residency::make_room(Model& next, Actions& actions) {
  Models resident = in_state(State::loaded);
  for (Model* model : in_state(State::loading)) resident.push_back(model);
  const auto is_busy = [&](const Model* model) { return !model->is_idle_for(next.first_ticket()); };
  std::ranges::sort(resident, {},
                    [&](const Model* model) { return std::pair(is_busy(model), model->last_use); });

  if (const auto idle =
          choose_victims(next, Models(resident.begin(), std::ranges::find_if(resident, is_busy)))) {
    keep_all();
    for (Model* model : *idle) unload(*model, actions);
    return;
  }
  // The choice stands once it is made. If it changed, no model might ever become idle.
  Models chosen = resident;
  std::erase_if(chosen, [](const Model* model) { return !model->gives_way; });
  if (choose_victims(next, chosen)) return;
  keep_all();
  const Models victims = choose_victims(next, resident).value();
  for (Model* model : victims) model->gives_way = true;
}

// Spares the last candidates if it can, and gives nothing if even all of them are too few.
std::optional<Residency::Models> Residency::choose_victims(Model& next, const Models& candidates) {
  Models victims = candidates;
  const auto suffice = [&](Models leaving) {
    for (Model* model : in_state(State::unloading)) leaving.push_back(model);
    return fits({&next}, leaving);
  };
  if (!suffice(victims)) return std::nullopt;
  for (size_t index = candidates.size(); index-- > 0;) {
    Models fewer = victims;
    std::erase(fewer, candidates[index]);
    if (suffice(fewer)) victims = std::move(fewer);
  }
  return victims;
}

bool Residency::fits(const Models& incoming, const Models& leaving) const {
  PlaceBytes sum(capacity_.size());
  for (const Model* model : incoming) add_bytes(sum, model->bytes);
  for (const auto& [id, model] : models_) {
    const bool stays = model.state != State::unloaded && std::ranges::count(leaving, &model) == 0;
    if (stays) add_bytes(sum, model.bytes);
  }
  return fits_in(sum, capacity_);
}

void Residency::grant(Model& model, Ticket before, Actions& actions) {
  while (!model.is_retired && model.first_ticket() < before) {
    const auto granted = model.waiting.extract(model.waiting.begin());
    model.keep_alive = granted.mapped().value_or(model.keep_alive);
    model.last_use = ++uses_;
    ++model.holders;
    actions.grants.push_back(granted.key());
  }
}

void Residency::keep_all() {
  for (auto& [id, model] : models_) model.gives_way = false;
}

void Residency::unload(Model& model, Actions& actions) {
  model.state = State::unloading;
  model.gives_way = false;
  actions.unloads.push_back(model.id);
}

Residency::Models Residency::in_state(State state) {
  Models found;
  for (auto& [id, model] : models_) {
    if (model.state == state) found.push_back(&model);
  }
  return found;
}

Residency::State Residency::state(ModelId id) const {
  const auto found = models_.find(id);
  return found == models_.end() ? State::unloaded : found->second.state;
}

int Residency::waiting(ModelId id) const {
  const auto found = models_.find(id);
  return found == models_.end() ? 0 : static_cast<int>(found->second.waiting.size());
}

double Residency::expiry(ModelId id, double now) const {
  const Model& model = models_.at(id);
  return (model.holders > 0 ? now : model.idle_since) + model.keep_alive;
}

double Residency::next_expiry() const {
  double first = kForever;
  for (const auto& [id, model] : models_) {
    if (model.state != State::loaded || model.holders > 0 || !model.waiting.empty()) continue;
    first = std::min(first, model.idle_since + model.keep_alive);
  }
  return first;
}

}  // namespace plait::engine
