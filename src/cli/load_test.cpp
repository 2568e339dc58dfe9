#include "cli/load_test.h"

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <random>

#include "base/certificates.h"
#include "base/error.h"
#include "base/json.h"
#include "base/process.h"
#include "base/types.h"
#include "cli/streamed_answer.h"

namespace plait::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

void check(const LoadSettings& settings) {
  const auto check_range = [](std::string_view flag, int value, int min, int max) {
    if (value < min || value > max)
      fail<UsageError>("{} must be from {} to {}, not {}.", flag, min, max, value);
  };
  check_range("--clients", settings.clients, 1, 16384);
  if (settings.requests) check_range("--requests", *settings.requests, settings.clients, 1 << 24);
  check_range("--prompt-tokens", settings.prompt_tokens, 1, 1 << 24);
  check_range("--new-tokens", settings.max_tokens, 1, 1 << 20);
  check_range("--n", settings.n, 1, 1024);
  check_range("--timeout", settings.timeout_seconds, 1, 1 << 20);
  if (!settings.url.starts_with("http://") && !settings.url.starts_with("https://"))
    fail<UsageError>("--url must start with http:// or https://, but is \"{}\".", settings.url);
  if (settings.api_key.find_first_of("\r\n") != std::string::npos)
    fail<UsageError>("--api-key has a line end in it.");
}

std::string route_of(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with("/completions") || url.find('?') != url.npos) return url;
  return url + (url.ends_with("/v1") ? "/completions" : "/v1/completions");
}

// The bodies of the requests. Their prompts are random, and neighbours differ from the first token
// on, so no cache helps.
class Bodies {
 public:
  explicit Bodies(const LoadSettings& settings)
      : prompt_tokens_(settings.prompt_tokens),
        is_chat_(settings.url.find("/chat/completions") != std::string::npos),
        random_(settings.seed ? *settings.seed : std::random_device()()),
        first_(random_()),
        body_({{"max_tokens", settings.max_tokens},
               {"n", settings.n},
               {"ignore_eos", true},
               {"stream", true},
               {"stream_options", {{"include_usage", true}}}}) {
    if (!settings.model.empty()) body_["model"] = settings.model;
    Json extra;
    try {
      extra = parse_json(settings.extra_body, "--extra-body");
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
    if (!extra.is_object()) fail<UsageError>("--extra-body takes a JSON object.");
    for (const char* key : {"prompt", "messages", "max_tokens", "n", "stream"}) {
      if (extra.contains(key))
        fail<UsageError>("--extra-body cannot set \"{}\", which the test depends on.", key);
    }
    body_.merge_patch(extra);
  }

  std::string next() {
    std::vector<std::uint64_t> numbers(prompt_tokens_);
    std::ranges::generate(numbers, std::ref(random_));
    numbers[0] = first_++;
    if (is_chat_) {
      std::string text;
      for (const std::uint64_t number : numbers) text += {' ', kLetters[number % kLetters.size()]};
      body_["messages"] = Json::array({{{"role", "user"}, {"content", text}}});
    } else {
      for (std::uint64_t& number : numbers) number = kFirstId + number % (kEndId - kFirstId);
      body_["prompt"] = numbers;
    }
    return dump_json(body_);
  }

 private:
  // Every vocabulary has these ids, and most have each of these words as one token.
  static constexpr int kFirstId = 32;
  static constexpr int kEndId = 256;
  static constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

  int prompt_tokens_;
  bool is_chat_;
  std::mt19937_64 random_;
  std::uint64_t first_;
  Json body_;
};

// A client has one request in flight at a time.
class Client {
 public:
  Client(const LoadSettings& settings, CURLM* transfers)
      : settings_(settings), transfers_(transfers) {
    if (!curl_) fail("libcurl failed to start.");
    // Without an empty Expect, libcurl waits for permission to send a long body.
    for (const char* line : {"Content-Type: application/json", "Expect:"}) add_header(line);
    if (!settings.api_key.empty()) add_header("Authorization: Bearer " + settings.api_key);
    set(CURLOPT_URL, route_of(settings.url).c_str());
    set(CURLOPT_USERAGENT, "plait");
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TIMEOUT, long{settings.timeout_seconds});
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_PRIVATE, this);
    const auto trusted = trusted_certificates(curl_version_info(CURLVERSION_NOW)->ssl_version);
    if (!trusted.file.empty()) set(CURLOPT_CAINFO, trusted.file.c_str());
    if (!trusted.folder.empty()) set(CURLOPT_CAPATH, trusted.folder.c_str());
  }
  ~Client() { curl_multi_remove_handle(transfers_, curl_.get()); }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  void send(const std::string& body) {
    answer_.emplace(settings_.n, settings_.max_tokens);
    fault_.clear();
    refusal_.clear();
    set(CURLOPT_COPYPOSTFIELDS, body.c_str());
    sent_ = Clock::now();
    curl_multi_add_handle(transfers_, curl_.get());
  }

  // Throws an Error with the reason if the request failed.
  Delivery finish(CURLcode code) {
    curl_multi_remove_handle(transfers_, curl_.get());
    if (!fault_.empty()) throw Error(fault_);
    if (status() != 0 && status() != 200) {
      fail("status {}: {}{}", status(), error_message(refusal_),
           status() == 401 ? " (see --api-key)" : "");
    }
    if (code == CURLE_OPERATION_TIMEDOUT)
      fail("not done after {} s (see --timeout)", settings_.timeout_seconds);
    if (code != CURLE_OK) throw Error(curl_easy_strerror(code));
    return answer_->finish();
  }

  Clock::time_point sent() const { return sent_; }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  void add_header(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  long status() const {
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  static size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
    constexpr size_t kMaxRefusalLength = 1 << 16;
    Client& client = *static_cast<Client*>(context);
    try {
      if (client.status() != 200)
        return client.refusal_.append(data, size).size() < kMaxRefusalLength ? size : 0;
      client.answer_->read({data, size}, seconds_between(client.sent_, Clock::now()));
      return size;
    } catch (const std::exception& fault) {  // An exception cannot pass through libcurl.
      client.fault_ = fault.what();
      return 0;
    }
  }

  const LoadSettings& settings_;
  CURLM* transfers_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  Clock::time_point sent_;
  std::optional<StreamedAnswer> answer_;
  std::string fault_;
  std::string refusal_;
};

// Percentiles use the nearest rank, so each is a value that was seen.
template <class Field>
std::optional<Percentiles> percentiles_of(const std::vector<Delivery>& deliveries, Field field) {
  std::vector<double> values;
  for (const Delivery& delivery : deliveries) {
    if (const std::optional<double> value = delivery.*field) values.push_back(*value);
  }
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const auto at = [&](size_t percent) {
    return values[ceil_div(values.size() * percent, 100) - 1];
  };
  return Percentiles{at(50), at(99)};
}

void summarize(const std::vector<Delivery>& deliveries, std::int64_t asked_tokens,
               LoadResult& result) {
  double prompt_tokens = 0;
  int counted_prompts = 0;
  for (const Delivery& delivery : deliveries) {
    result.tokens += delivery.tokens;
    if (delivery.tokens < asked_tokens) ++result.short_answers;
    if (delivery.counted_chunks) ++result.uncounted_answers;
    if (delivery.prompt_tokens) ++counted_prompts;
    prompt_tokens += static_cast<double>(delivery.prompt_tokens.value_or(0));
  }
  result.completed = static_cast<int>(deliveries.size());
  if (counted_prompts > 0) result.mean_prompt_tokens = prompt_tokens / counted_prompts;
  result.first_token_seconds = percentiles_of(deliveries, &Delivery::first_token_seconds);
  result.seconds_per_token = percentiles_of(deliveries, &Delivery::seconds_per_token);
  result.request_seconds = percentiles_of(deliveries, &Delivery::last_token_seconds);
}

}  // namespace

LoadResult run_load_test(const LoadSettings& settings) {
  check(settings);
  Bodies bodies(settings);
  raise_open_file_limit();
  const std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> transfers(
      curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : nullptr,
      curl_multi_cleanup);
  if (!transfers) fail("libcurl failed to start.");
  std::vector<std::unique_ptr<Client>> clients(settings.clients);
  for (auto& client : clients) client = std::make_unique<Client>(settings, transfers.get());

  LoadResult result{.url = route_of(settings.url),
                    .requests = settings.requests.value_or(4 * settings.clients)};
  std::vector<Delivery> deliveries;
  const Clock::time_point start = Clock::now();
  for (const auto& client : clients) client->send(bodies.next());
  for (int sent = settings.clients, ended = 0; ended < result.requests;) {
    int count = 0;
    CURLMcode code = curl_multi_poll(transfers.get(), nullptr, 0, 1000, nullptr);
    if (code == CURLM_OK) code = curl_multi_perform(transfers.get(), &count);
    if (code != CURLM_OK) fail("libcurl failed: {}.", curl_multi_strerror(code));
    while (const CURLMsg* message = curl_multi_info_read(transfers.get(), &count)) {
      Client* client = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &client);
      try {
        const Delivery& delivery = deliveries.emplace_back(client->finish(message->data.result));
        result.seconds = std::max(
            result.seconds, seconds_between(start, client->sent()) + delivery.last_token_seconds);
      } catch (const Error& fault) {
        ++result.failures[fault.what()];
      }
      ++ended;
      if (sent < result.requests) {
        client->send(bodies.next());
        ++sent;
      }
    }
  }
  summarize(deliveries, std::int64_t{settings.n} * settings.max_tokens, result);
  return result;
}

}  // namespace plait::cli
