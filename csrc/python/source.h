// Where a call's scores come from: a tensor, or a Projection's chunks of logits.
#pragma once

#include "objective/params.h"
#include "python/checks.h"
#include "vocab/params.h"

namespace coco::python {

// For a Projection, `values` has only the shape and type of the logits, and `chunks` is the
// ChunkedLogits of coco_loss/_core/chunks.py that makes them. Otherwise `chunks` is None. For
// scores that are divided among processes, it comes in a pair with the Shard of shards.py.
class Source {
 public:
  Source(const Tensor& values, const py::object& chunks, bool batch_first)
      : backend(values),
        is_batched(values.dims == 3),
        is_batch_first(batch_first),
        values_(values),
        chunks_(PyTuple_Check(chunks.ptr()) ? py::object(chunks[py::int_(0)]) : chunks) {
    if (values.dims != 2 && values.dims != 3)
      refuse("log_probs must be (T, B, V), (B, T, V) or (T, V), not {}", values.shape());
    if (!is_float(values.dtype)) {
      refuse_type("log_probs must be float16, bfloat16, float32 or float64, not {}",
                  values.torch_dtype());
    }
    batch = is_batched ? values.size[!batch_first] : 1;
    frames = values.size[is_batched && batch_first];
    classes = values.size[values.dims - 1];
    if (classes < 1) refuse("log_probs must have at least one class");
    own_classes = {0, classes};
    whole_batch = batch;
    if (!chunks.is(chunks_)) read_shard(chunks[py::int_(1)]);
    if (frames > kMostLength || classes > kMostClasses) {
      refuse("the limits are {} frames and {} classes, but log_probs has {} and {}", kMostLength,
             kMostClasses, frames, classes);
    }
  }

  // The type that the scores are computed in.
  Dtype real() const { return values_.dtype == Dtype::f64 ? Dtype::f64 : Dtype::f32; }
  bool is_projected() const { return !chunks_.is_none(); }
  Range all() const { return {0, batch}; }

  // The shape of a result that has these sizes for each sequence.
  template <class... Sizes>
  Shape shape(Sizes... sizes) const {
    return Shape(is_batched, batch, sizes...);
  }

  // For an argument that is for `count` sequences, where the other layout would have that many.
  void refuse_other_layout(const char* name, int64_t count) const {
    if (!is_batched || count == batch || count != frames) return;
    const char* layouts[] = {"(T, B, V)", "(B, T, V)"};
    refuse(
        "{} is for a batch of {}, but log_probs {} is read as {}. If it is {}, pass batch_first={}",
        name, count, values_.shape(), layouts[is_batch_first], layouts[!is_batch_first],
        !is_batch_first);
  }

  // Checks the lengths, and returns a bound on them.
  int64_t longest_input(const Lengths& lengths) const {
    if (lengths) refuse_other_layout("input_lengths", lengths->count);
    return longest(backend, lengths, "input_lengths", batch, frames);
  }

  // A Projection makes no logits for padded frames, once it has been given checked lengths.
  void skip_padding(const Lengths& lengths) const {
    if (lengths && is_projected()) chunks_.attr("skip_padding")(lengths->object);
  }

  // Every frame can then be read with its neighbours, and no gradient overwrites the scores.
  void keep_neighbours() const {
    if (is_projected()) chunks_.attr("keep_neighbours")();
  }

  // Runs of sequences whose logits a Projection can hold at once, if it wants its gradients during
  // the forward pass.
  std::optional<std::vector<std::pair<int64_t, int64_t>>> early_groups() const {
    if (!is_projected() || chunks_.attr("gradients").is_none()) return {};
    return groups(all());
  }

  std::vector<std::pair<int64_t, int64_t>> groups(Range sequences) const {
    if (!is_projected()) return {{sequences.begin, sequences.end}};
    return chunks_.attr("groups")(sequences.begin, sequences.end)
        .cast<std::vector<std::pair<int64_t, int64_t>>>();
  }

  // Adds up the other shards' parcels and these.
  void exchange(const Output& parcels) const { shard_.attr("exchange")(parcels.tensor); }

  // For a job that has BatchSums.
  template <class Job>
  void run_on_whole_batch(Job job) {
    if (!divides_batch_) return backend.run(job);
    const Output sums = backend.zeros(Shape(true, BatchSums::kMost), Dtype::f64);
    job.batch_sums.values = sums.as<double>();
    backend.run(job);
    shard_.attr("sum_over_batch")(sums.tensor);
    job.batch_sums.are_known = true;
    backend.run(job);
  }

  // Runs kernels in a row, without taking Python's lock in between unless the source needs it.
  template <class Body>
  void in_one_go(const Body& body) {
    is_projected() || shard_ ? body() : backend.unlocked(body);
  }

  // Calls visit(scores) for each part of these sequences' scores.
  template <class Visit>
  void read(Range sequences, const Visit& visit) {
    if (!is_projected())
      return visit(Frames{by_sequence(values_), frames, width(), sequences, nullptr, {}});
    for (const py::handle chunk : chunks_.attr("read")(sequences.begin, sequences.end))
      visit(frames_of(chunk));
  }

  // Calls visit(scores, gradient) likewise, and returns the gradient, or a Projection's three.
  template <class Visit>
  py::object write(Range sequences, const Visit& visit) {
    if (is_projected()) {
      for (const py::handle pair : chunks_.attr("write")(sequences.begin, sequences.end)) {
        const auto [chunk, gradient] = pair.cast<std::pair<py::handle, Tensor>>();
        visit(frames_of(chunk), gradient.array(3));
      }
      return chunks_.attr("gradients");
    }
    const Tensor gradient = backend.empty_like(values_);
    read(sequences, [&](const Frames& scores) { visit(scores, by_sequence(gradient)); });
    return gradient.object;
  }

  Backend backend;
  const bool is_batched, is_batch_first;
  int64_t batch, frames, classes;
  // Where other processes have some of the classes, or more sequences.
  Range own_classes;
  int shard = 0, shards = 1;
  int64_t whole_batch;

 private:
  int64_t width() const { return own_classes.end - own_classes.begin; }

  void read_shard(const py::object& given) {
    shard_ = given;
    const auto number = [&](const char* name) { return shard_.attr(name).cast<int64_t>(); };
    own_classes = {number("first_class"), number("first_class") + classes};
    classes = number("classes");
    shard = number("place");
    shards = number("count");
    whole_batch = number("batch");
    divides_batch_ = py::len(shard_.attr("batch_groups")) > 0;
  }

  Array by_sequence(const Tensor& tensor) const {
    Array array = tensor.array(3);
    if (is_batched && !is_batch_first) std::swap(array.stride[0], array.stride[1]);
    return array;
  }

  Frames frames_of(py::handle chunk) const {
    using Span = std::pair<int64_t, int64_t>;
    const auto [logits, starts, held, rows] = chunk.cast<std::tuple<Tensor, Tensor, Span, Span>>();
    return {logits.array(3),
            frames,
            width(),
            {held.first, held.second},
            static_cast<const int64_t*>(starts.data),
            {rows.first, rows.second}};
  }

  const Tensor& values_;
  const py::object chunks_;
  py::object shard_;
  bool divides_batch_ = false;
};

}  // namespace coco::python
