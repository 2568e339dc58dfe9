#include "cli/flag_hints.h"

#include <algorithm>

#include "base/strings.h"

namespace plait::cli {
namespace {

struct FlagHint {
  std::string_view ours;
  std::string_view theirs;  // Those of llama.cpp, vLLM, SGLang and Hugging Face's servers.
};

constexpr FlagHint kFlagHints[] = {
    {"MODEL", "-m --model --model-path --model-id -hf -hfr --hf-repo"},
    {"--context-window-size",
     "-c --ctx-size --max-model-len --context-length --max-total-tokens --max-seq-len --num-ctx "
     "--n-ctx"},
    {"--gpu-layers", "-ngl --n-gpu-layers --num-gpu"},
    {"--threads", "-t"},
    {"--max-num-sequence", "-np --parallel --max-num-seqs --max-running-requests --max-batch-size"},
    {"--prefill-chunk-size",
     "-b -ub --batch-size --ubatch-size --max-num-batched-tokens --chunked-prefill-size"},
    {"--kv-cache-dtype", "-ctk -ctv --cache-type-k --cache-type-v"},
    {"--quantization", "-q --dtype --quantize"},
    {"--tensor-parallel-shards", "-tp --tp --tp-size --tensor-parallel-size --num-shard"},
    {"--gpu-memory-utilization", "--mem-fraction-static --cuda-memory-fraction"},
    {"--additional-models", "-md --model-draft --speculative-model --speculative-config"},
    {"--spec-draft-length", "--draft --draft-max --num-speculative-tokens"},
    {"--prefix-cache-mode",
     "--enable-prefix-caching --no-enable-prefix-caching --disable-radix-cache"},
    {"--chat-template", "--chat-template-file"},
    {"--served-model-name", "-a --alias"},
    {"--device", "-dev -mg --main-gpu"},
    {"--host", "--hostname"},
    {"--max-tokens", "-n --n-predict --predict --max-new-tokens"},
    {"--temperature", "--temp"},
    {"--repetition-penalty", "--repeat-penalty"},
    {"--thinking-token-budget", "--reasoning-budget"},
    {"--enable-thinking", "--think --reasoning"},
    {"--embedding-model", "--embedding --embeddings"},
    {"--prompt", "-p"},
    {"--system", "-sys --system-prompt"},
    {"--seed", "-s"},
};

}  // namespace

std::string own_flag_for(std::string_view flag) {
  std::string dashed(flag);
  std::ranges::replace(dashed, '_', '-');
  for (const FlagHint& hint : kFlagHints) {
    if (std::ranges::count(split(hint.theirs, ' '), dashed) > 0) return std::string(hint.ours);
  }
  return dashed;
}

}  // namespace plait::cli
