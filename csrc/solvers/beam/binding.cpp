#include "core/storage.h"
#include "python/source.h"
#include "solvers/beam/hotwords.h"
#include "solvers/beam/search.h"
#include "solvers/ngram/model.h"

namespace coco::python {

namespace {

constexpr int64_t kWidestBeam = 1 << 24;

// The candidates of every frame, on the host.
class HostCandidates {
 public:
  // `job` has the options, and gets the rest here.
  HostCandidates(Source& source, const Tensor& values, const Lengths& input_lengths,
                 LikelyClasses job) {
    Backend& backend = source.backend;
    source.longest_input(input_lengths);
    const Lengths on_host = input_lengths ? Lengths({input_lengths->on_host()}) : Lengths();
    std::vector<int64_t> lengths(source.batch);
    for (int64_t b = 0; b < source.batch; ++b)
      lengths[b] = host::read_length(on_host ? on_host->array(1) : Array{}, "input_lengths", b,
                                     source.frames);
    source.skip_padding(on_host);

    const Shape each_frame(true, source.batch, source.frames);
    const Shape each_candidate(true, source.batch, source.frames, job.width);
    counts_ = backend.empty(each_frame, Dtype::i32);
    offsets_ = backend.empty(each_frame, Dtype::f64);
    classes_ = backend.empty(each_candidate, Dtype::i32);
    scores_ = backend.empty(each_candidate, source.real());
    job.lengths = backend.place(input_lengths);
    job.counts = counts_.as<int32_t>();
    job.offsets = offsets_.as<double>();
    job.classes = classes_.as<int32_t>();
    job.class_scores = scores_.data;
    source.read(source.all(), [&](const Frames& scores) {
      job.scores = scores;
      backend.run(job);
    });

    counts_ = backend.to_host(counts_);
    offsets_ = backend.to_host(offsets_);
    const int64_t width = backend.host_reads(values) ? job.width : fetch(lengths, source.frames);
    const int real_bytes = bytes_of(source.real());
    for (int64_t b = 0, first = 0; b < source.batch; ++b, first += source.frames) {
      sequences.push_back({lengths[b], width, counts_.as<int32_t>() + first,
                           offsets_.as<double>() + first, classes_.as<int32_t>() + first * width,
                           scores_.as<char>() + first * width * real_bytes,
                           source.real() == Dtype::f64});
    }
  }

  std::vector<beam::Candidates> sequences;

 private:
  // Copies no more of each frame from the GPU than the fullest one holds, and returns how many.
  int64_t fetch(const std::vector<int64_t>& lengths, int64_t frames) {
    int32_t width = 0;
    for (size_t b = 0; b < lengths.size(); ++b) {
      for (int64_t t = 0; t < lengths[b]; ++t)
        width = std::max(width, counts_.as<int32_t>()[b * frames + t]);
    }
    for (Output* table : {&classes_, &scores_}) {
      *table =
          Output::of(table->tensor.attr("narrow")(2, 0, width).attr("contiguous")().attr("cpu")());
    }
    return width;
  }

  Output counts_, offsets_, classes_, scores_;
};

// The four fields of Hypotheses, on the host.
py::tuple padded(const Source& source, int64_t n_best,
                 const std::vector<std::vector<beam::Hypothesis>>& results) {
  int64_t longest = 0;
  for (const auto& hypotheses : results) {
    for (const auto& hypothesis : hypotheses)
      longest = std::max<int64_t>(longest, hypothesis.tokens.size());
  }
  const auto filled = [](const Shape& shape, auto value, Dtype dtype) {
    return Output::of(torch().module.attr("full")(shape.tuple(), value,
                                                  py::arg("dtype") = torch().dtypes[int(dtype)],
                                                  py::arg("device") = torch().cpu));
  };
  const Output tokens = filled(source.shape(n_best, longest), -1, Dtype::i64);
  const Output frames = filled(source.shape(n_best, longest), -1, Dtype::i64);
  const Output lengths = filled(source.shape(n_best), 0, Dtype::i64);
  const Output scores = filled(source.shape(n_best), -host::kInfinity, source.real());
  for (int64_t b = 0; b < source.batch; ++b) {
    int64_t at = b * n_best;
    for (const beam::Hypothesis& found : results[b]) {
      std::copy(found.tokens.begin(), found.tokens.end(), tokens.as<int64_t>() + at * longest);
      std::copy(found.frames.begin(), found.frames.end(), frames.as<int64_t>() + at * longest);
      lengths.as<int64_t>()[at] = found.tokens.size();
      host::with_real(source.real() == Dtype::f64,
                      [&](auto real) { scores.as<decltype(real)>()[at] = found.score; });
      ++at;
    }
  }
  return py::make_tuple(tokens.tensor, lengths.tensor, scores.tensor, frames.tensor);
}

py::object ctc_beam_decode(const Tensor& values, const py::object& chunks,
                           std::optional<const ngram::LanguageModel*> lm,
                           std::optional<const beam::Hotwords*> hotwords, bool batch_first,
                           bool from_logits, const Lengths& input_lengths, int64_t blank,
                           int64_t width, int64_t n_best, double lm_weight, double length_bonus,
                           double blank_penalty, std::optional<int64_t> top_k,
                           std::optional<double> threshold, double hotword_bonus,
                           bool merge_repeats) {
  Source source(values, chunks, batch_first);
  source.backend.refuse_in_capture("beam search runs on the host");
  check_blank(blank, source.classes);
  if (width < 1 || width > kWidestBeam) refuse("beam is {}, outside [1, {}]", width, kWidestBeam);
  if (n_best < 1 || n_best > width) refuse("n_best is {}, outside [1, beam = {}]", n_best, width);
  if (top_k && *top_k < 1) refuse("top_k must be at least 1, or None, not {}", *top_k);
  if (threshold && !(*threshold >= 0))
    refuse("threshold is in nats below the best, so it must be at least 0, not {}", *threshold);
  if (lm && (*lm)->classes() != source.classes) {
    refuse("lm has a vocabulary of {} classes, but log_probs has {}", (*lm)->classes(),
           source.classes);
  }
  if (hotwords && (*hotwords)->classes() != source.classes)
    refuse("the hotwords were prepared for {} classes, not {}", (*hotwords)->classes(),
           source.classes);
  beam::Parameters parameters{};
  parameters.classes = source.classes;
  parameters.blank = blank;
  parameters.beam = width;
  parameters.n_best = n_best;
  parameters.threshold = threshold.value_or(host::kInfinity);
  parameters.merge_repeats = merge_repeats;
  parameters.lm = lm.value_or(nullptr);
  parameters.lm_weight = not_negative(moderate(lm_weight, "lm_weight"), "lm_weight");
  parameters.length_bonus = moderate(length_bonus, "length_bonus");
  parameters.hotwords = hotwords.value_or(nullptr);
  parameters.hotword_bonus = moderate(hotword_bonus, "hotword_bonus");

  LikelyClasses pass{};
  pass.from_logits = from_logits || source.is_projected();
  pass.blank = blank;
  pass.blank_penalty = moderate(blank_penalty, "blank_penalty");
  pass.threshold = parameters.threshold;
  pass.width = std::min(top_k.value_or(source.classes), source.classes);
  const HostCandidates candidates(source, values, input_lengths, pass);

  const Context context = Backend::host_context();
  std::vector<std::vector<beam::Hypothesis>> results;
  source.backend.unlocked(
      [&] { results = beam::search(context, parameters, candidates.sequences); });
  return padded(source, n_best, results);
}

beam::Hotwords prepare_hotwords(const std::vector<std::vector<int64_t>>& hotwords, int64_t classes,
                                int64_t blank) {
  if (classes < 1 || classes > kMostClasses) refuse("log_probs cannot have {} classes", classes);
  for (size_t at = 0; at < hotwords.size(); ++at) {
    if (hotwords[at].empty()) refuse("hotwords: number {} is empty", at);
    for (const int64_t token : hotwords[at]) {
      if (token == blank) refuse("hotwords: number {} holds the blank, {}", at, blank);
      if (token < 0 || token >= classes)
        refuse("hotwords: number {} holds {}, outside [0, {})", at, token, classes);
    }
  }
  return beam::Hotwords(hotwords, classes);
}

}  // namespace

COCO_BINDING(module) {
  py::class_<beam::Hotwords>(module, "Hotwords").def(py::init(&prepare_hotwords));
  define(module, "ctc_beam_decode", ctc_beam_decode);
}

}  // namespace coco::python
