// Which models are in memory: who loads, who gives way and who waits. It has no engine, thread or
// clock.
//
// A request for a loaded model starts at once. The others wait in the order of their arrival, and
// the model of the oldest is the next to load. Idle models give way to it, the least recently used
// first. If that is not enough, busy ones take no later requests, and give way once they are idle.
// A model that has just loaded first starts all that waited for it. So no request starves, and
// none is cut off.
#pragma once
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "engine/runtime/bytes.h"

namespace plait::engine {

inline constexpr double kForever = std::numeric_limits<double>::infinity();

class Residency {
 public:
  using ModelId = int;
  using Ticket = std::uint64_t;  // Stands for a request. A later request has a higher one.

  // A model's memory is taken in all states but the first.
  enum class State { unloaded, loading, loaded, unloading };

  struct Actions {
    std::vector<Ticket> grants;    // These may use their models until they are released.
    std::vector<ModelId> loads;    // Each ends with on_loaded() or on_load_failed().
    std::vector<ModelId> unloads;  // Each ends with on_unloaded() alone, even if it was loading.
  };

  explicit Residency(PlaceBytes capacity) : capacity_(std::move(capacity)) {}

  // The model must be new or unloaded, and must fit alone. It stays `keep_alive` seconds once idle.
  void define(ModelId id, PlaceBytes bytes, double keep_alive);
  bool try_start_load(ModelId id);  // For a model that nobody has asked for. Nothing gives way.

  // From its grant on, the request's `keep_alive` replaces the model's, until that is unloaded.
  void request(Ticket ticket, ModelId id, std::optional<double> keep_alive = {});
  void release(Ticket ticket, ModelId id, double now);  // It may be granted or still waiting.
  void expire(ModelId id);  // Unloads the model the next time that it is idle.
  void retire(ModelId id);  // Does so too, and has all further requests wait for a fresh load.

  void on_loaded(ModelId id, double now);
  std::vector<Ticket> on_load_failed(ModelId id);  // Gives those that waited, and forgets them.
  void on_unloaded(ModelId id);

  Actions decide(double now);  // Call it after any of the above, and at next_expiry().

  State state(ModelId id) const;  // A model that was never defined is unloaded.
  int waiting(ModelId id) const;
  double expiry(ModelId id, double now) const;  // For a busy model, it is as if it were idle now.
  double next_expiry() const;

 private:
  struct Model {
    ModelId id = 0;
    PlaceBytes bytes;
    double usual_keep_alive = kForever;
    double keep_alive = kForever;
    State state = State::unloaded;
    std::map<Ticket, std::optional<double>> waiting;
    int holders = 0;
    std::uint64_t last_use = 0;
    double idle_since = 0;
    bool is_fresh = false;  // It has just loaded.
    bool is_retired = false;
    bool gives_way = false;  // It takes no request that is later than the next model's first.

    Ticket first_ticket() const;
    bool is_idle_for(Ticket ticket) const;  // Whether no earlier request needs it.
  };
  using Models = std::vector<Model*>;

  Models in_state(State state);
  bool fits(const Models& incoming, const Models& leaving) const;
  std::optional<Models> choose_victims(Model& next, const Models& candidates);
  void make_room(Model& next, Actions& actions);
  void start_loads(Actions& actions);
  void grant(Model& model, Ticket before, Actions& actions);
  void keep_all();
  static void unload(Model& model, Actions& actions);

  const PlaceBytes capacity_;
  std::map<ModelId, Model> models_;
  const Model* next_ = nullptr;  // It has the oldest request of those that wait for memory.
  std::uint64_t uses_ = 0;
};

}  // namespace plait::engine
