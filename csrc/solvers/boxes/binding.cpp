#include "python/checks.h"
#include "solvers/boxes/params.h"

namespace coco::python {

namespace {

py::object box_costs(const Tensor& probabilities, const Tensor& pred_boxes, const Tensor& labels,
                     const Tensor& boxes, const Tensor& starts, int64_t most_boxes,
                     double class_cost, double bbox_cost, double giou_cost) {
  if (probabilities.dims != 3)
    refuse("probabilities, the softmax of the logits, must be (B, Q, C), not {}",
           probabilities.shape());
  const int64_t images = probabilities.size[0], queries = probabilities.size[1];
  const auto checked = [&](const Tensor& tensor, const char* name, const Shape& shape,
                           Dtype dtype) {
    if (!shape.fits(tensor) || tensor.device != probabilities.device) {
      refuse("{} must be {} beside the probabilities, not {} on {}", name, shape.tuple(),
             tensor.shape(), tensor.torch_device());
    }
    if (is_integer(dtype)) check_integers(tensor, name);
    if (is_float(dtype) && !is_float(tensor.dtype) && tensor.count > 0)
      refuse_type("{} must hold floats, not {}", name, tensor.torch_dtype());
    return tensor.dense(dtype);
  };
  const Dtype real = probabilities.dtype == Dtype::f64 ? Dtype::f64 : Dtype::f32;
  const int64_t classes = probabilities.size[2], count = labels.count;
  const Tensor dense[] = {
      checked(probabilities, "probabilities", Shape(true, images, queries, classes), real),
      checked(pred_boxes, "pred_boxes", Shape(true, images, queries, 4), real),
      checked(labels, "labels", Shape(true, count), Dtype::i64),
      checked(boxes, "boxes", Shape(true, count, 4), real),
      checked(starts, "starts", Shape(true, images + 1), Dtype::i64)};
  if (most_boxes < 0 || most_boxes > count)
    refuse("most_boxes is {}, outside [0, {}]", most_boxes, count);

  Backend backend(probabilities);
  const Output cost = backend.empty(Shape(true, images, most_boxes, queries), real);
  backend.run(BoxCosts{images, queries, classes, most_boxes, count, real == Dtype::f64,
                       moderate(class_cost, "class_cost"), moderate(bbox_cost, "bbox_cost"),
                       moderate(giou_cost, "giou_cost"), dense[0].data, dense[1].data,
                       static_cast<int64_t*>(dense[2].data), dense[3].data,
                       static_cast<int64_t*>(dense[4].data), cost.data});
  return cost.tensor;
}

}  // namespace

COCO_BINDING(module) { define(module, "box_costs", box_costs); }

}  // namespace coco::python
