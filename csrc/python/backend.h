// One call's device: its memory, its kernels, and the threads or the stream that they run on.
#pragma once

#include "python/kernels.h"
#include "python/tensor.h"

namespace coco::python {

// The sizes of a result. It has no batch dimension if the input had none.
class Shape {
 public:
  template <class... Sizes>
  Shape(bool is_batched, int64_t batch, Sizes... others) {
    if (is_batched) size_[dims_++] = batch;
    ((size_[dims_++] = others), ...);
  }

  py::tuple tuple() const {
    py::tuple sizes(dims_);
    for (int axis = 0; axis < dims_; ++axis) sizes[axis] = size_[axis];
    return sizes;
  }

  double count() const {
    double count = 1;
    for (int axis = 0; axis < dims_; ++axis) count *= size_[axis];
    return count;
  }

  bool fits(const Tensor& tensor) const {
    return tensor.dims == dims_ && std::equal(size_, size_ + dims_, tensor.size);
  }

 private:
  int dims_ = 0;
  int64_t size_[3];
};

// Memory for a kernel to write, and what keeps it alive.
struct Output {
  static Output of(py::object tensor) {
    void* data = address_of(tensor);
    return {std::move(tensor), data};
  }

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  py::object tensor;
  void* data;
};

class Backend {
 public:
  // The module sets these.
  static inline const Kernels *cpu_kernels, *cuda_kernels;
  static inline ParallelFor parallel_for;
  // For the tests' stand-in for a GPU, whose tensors are on the host: it takes them for out of
  // reach.
  static inline bool hides_labels = false;

  explicit Backend(const Tensor& input) : device_(input.device) {
    context_ = {1, parallel_for, check_signals, std::max(device_, 0), nullptr, lend, this};
    if (device_ == kHost) {
      kernels_ = cpu_kernels;
      torch_device_ = torch().cpu;
      context_.threads = threads();
    } else {
      kernels_ = cuda_kernels;
      torch_device_ = input.torch_device();
      const py::object stream = torch().devices.attr("stream_of")(device_, kernels_ != nullptr);
      context_.stream = PyLong_AsVoidPtr(stream.ptr());
    }
  }
  Backend(const Backend&) = delete;

  // For work on the host's threads, wherever the scores are.
  static Context host_context() {
    return {threads(), parallel_for, check_signals, 0, nullptr, nullptr, nullptr};
  }

  // Runs `body` without Python's lock. Kernels that share one of these do not wait for it in
  // between.
  template <class Body>
  void unlocked(const Body& body) {
    if (is_unlocked_) return body();
    const py::gil_scoped_release release;
    is_unlocked_ = true;
    const auto relock = [](bool* flag) { *flag = false; };
    const std::unique_ptr<bool, decltype(relock)> until_return(&is_unlocked_, relock);
    body();
  }

  template <class Job>
  bool has() const {
    return kernels_->has<Job>();
  }

  template <class Job>
  void run(const Job& job) {
    unlocked([&] { kernels_->run(context_, job); });
    if (workspaces_.empty()) return;
    // The launches are queued, and torch reuses memory in the stream's order.
    const py::gil_scoped_acquire acquire;
    workspaces_.clear();
  }

  Output empty(const Shape& shape, Dtype dtype) const {
    if (is_recycled(shape.count() * bytes_of(dtype)))
      return Output::of(torch().memory.attr("empty")(shape.tuple(), torch().dtypes[int(dtype)]));
    return empty_as(shape.tuple(), dtype);
  }

  Output zeros(const Shape& shape, Dtype dtype) const {
    return Output::of(empty(shape, dtype).tensor.attr("zero_")());
  }

  Output empty_as(const py::tuple& shape, Dtype dtype) const {
    PyObject* arguments[] = {shape.ptr(), torch().dtypes[int(dtype)].ptr(), torch_device_.ptr()};
    return Output::of(stolen(
        PyObject_Vectorcall(torch().empty.ptr(), arguments, 1, torch().dtype_and_device.ptr())));
  }

  Tensor empty_like(const Tensor& like) const {
    return Tensor::of(is_recycled(double(like.count) * bytes_of(like.dtype))
                          ? torch().memory.attr("empty_like")(like.object)
                          : torch().empty_like(like.object));
  }

  // Memory that never reaches the caller. On the host it need not be a tensor, which is slow to
  // make.
  Output scratch(int64_t bytes) const {
    if (device_ != kHost) return empty(Shape(true, bytes), Dtype::u8);
    py::object memory = stolen(PyBytes_FromStringAndSize(nullptr, bytes));
    char* data = PyBytes_AS_STRING(memory.ptr());
    return {std::move(memory), data};
  }

  // It waits for a GPU.
  Output to_host(const Output& output) const {
    return device_ == kHost ? output : Output::of(output.tensor.attr("cpu")());
  }

  // An input's values on this device, as an array of `dims` dimensions.
  Array place(const Tensor& input, int dims) {
    if (input.device == device_) return input.array(dims);
    const Tensor moved = Tensor::of(torch().devices.attr("move")(input.object, torch_device_));
    copies_.push_back(moved.object);
    return moved.array(dims);
  }

  Array place(const Lengths& lengths) { return lengths ? place(*lengths, 1) : Array{}; }

  // Whether the host can read an input without waiting.
  bool host_reads(const Tensor& input) const { return input.device == kHost && !hides_labels; }

  void refuse_in_capture(const char* reason) const {
    if (device_ != kHost) torch().devices.attr("refuse_in_capture")(torch_device_, reason);
  }

  int device() const { return device_; }

 private:
  bool is_recycled(double bytes) const {
    return device_ == kHost && bytes >= torch().smallest_recycled;
  }

  static int threads() {
    return stolen(PyObject_CallNoArgs(torch().get_num_threads.ptr())).cast<int>();
  }

  static void check_signals() {
    // Only it runs handlers, and taking the lock while Python exits would abort a daemon thread.
    if (PyThread_get_thread_ident() != torch().main_thread) return;
    const py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }

  static void* lend(void* owner, size_t bytes) {
    const py::gil_scoped_acquire acquire;
    Backend& self = *static_cast<Backend*>(owner);
    const Output workspace = self.empty(Shape(true, bytes), Dtype::u8);
    self.workspaces_.push_back(workspace.tensor);
    return workspace.data;
  }

  const int device_;
  py::object torch_device_;
  const Kernels* kernels_;
  Context context_;
  bool is_unlocked_ = false;
  std::vector<py::object> workspaces_, copies_;
};

}  // namespace coco::python
