// Runs the baseline kernels on one problem from standard input, for a machine without torch.
//
// In: B T V S, the lattice and the matching, then logits (B, T, V) and padded targets (B, S).
// Out: each sequence's loss, then for a loss the gradient, or for the best path the labels.
#include <iostream>
#include <vector>

#include "cpu/targets.h"

using namespace coco;

template <class T>
std::vector<T> read(int64_t count) {
  std::vector<T> values(count);
  for (T& value : values) std::cin >> value;
  return values;
}

template <class T>
void print(const std::vector<T>& values) {
  for (const T value : values) std::cout << value << ' ';
}

int main() {
  const auto header = read<int64_t>(6);
  const int64_t batch = header[0], frames = header[1], classes = header[2], tokens = header[3];
  const auto lattice = static_cast<Lattice>(header[4]);
  const auto matching = static_cast<Matching>(header[5]);
  auto logits = read<float>(batch * frames * classes);
  auto targets = read<int64_t>(batch * tokens);

  const double weight = lattice == Lattice::none ? 0 : matching == Matching::none ? 1 : 0.1;
  const int64_t slots = tokens + 1, rows = kTableRows + 2 * slots,
                width = (frames + tokens) / kFrameTile * kFrameTile + 2 * kFrameTile;
  std::vector<float> table(batch * rows * width), loss(batch), gradient(logits.size());
  std::vector<int32_t> index(batch * kIndexRows * width);
  const Job job{
      batch,        frames, classes,
      tokens,       slots,  {lattice, matching, Reduction::none, 0, true, false, weight, 0, 1, 0},
      false,        true,   table.data(),
      index.data(), rows,   width,
      width};
  const Context context{1, nullptr, 0, nullptr, nullptr, nullptr};
  const Frames scores{
      {logits.data(), Dtype::f32, {frames * classes, classes, 1}}, {0, batch}, nullptr, {}};
  const Kernels& kernels = baseline::kKernels;
  kernels.prepare(context, job, {{targets.data(), Dtype::i64, {tokens, 1}}, {}, {}, {}});
  kernels.gather(context, job, scores);
  kernels.solve(context, job, {0, batch});
  kernels.reduce(context, job, loss.data());
  std::cout.precision(9);
  print(loss);
  if (lattice == Lattice::best_path) {
    std::vector<int64_t> labels(batch * frames), positions(batch * frames);
    kernels.emit(context, job, {labels.data(), positions.data(), loss.data()});
    print(labels);
  } else {
    float one = 1;
    kernels.scatter(context, job, scores, {&one, Dtype::f32, {}},
                    {gradient.data(), Dtype::f32, {frames * classes, classes, 1}});
    print(gradient);
  }
}
