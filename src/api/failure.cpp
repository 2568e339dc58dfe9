#include "api/failure.h"

#include "base/memory_ledger.h"
#include "engine/runtime/runtime.h"
#include "plait/error.h"

namespace plait::api {

std::string Failure::note() const {
  if (!field.empty()) return "bad " + field;
  return status == 400 ? "" : message;
}

Failure failure_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const RequestError& fault) {
    return {fault.code() == engine::kModelNotFound ? 404 : 400, fault.what(), fault.field(),
            fault.code()};
  } catch (const MemoryShortage& fault) {
    return {fault.is_temporary() ? 429 : 413, fault.what()};
  } catch (const EngineFailure& fault) {
    return {503, fault.what()};
  } catch (const std::exception& fault) {
    return {500, fault.what()};
  }
}

}  // namespace plait::api
