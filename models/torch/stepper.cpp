#include "models/torch/stepper.h"

#include <ATen/ATen.h>
#include <cmath>
#include "models/cpu/kernels.h"

namespace starling {

Stepper::Stepper(const Runtime& runtime, const Layout& layout, const ApplyOp& op,
                 at::Tensor weights, at::Tensor state)
    : runtime_(&runtime),
      layout_(&layout),
      rule_(op.rule),
      steps_(op.steps_before),
      weights_(std::move(weights)),
      state_(std::move(state)) {
  if (state_.defined() || rule_.state_vectors() == 0) return;
  const bool mixed = rule_.precision == UpdateRule::Precision::kMixed;
  state_ = at::zeros(
      {weights_.size(0), (rule_.state_vectors() * layout.count) + (mixed ? kScalars : 0)},
      runtime.options().dtype(
          rule_.precision == UpdateRule::Precision::kHalf ? at::kHalf : runtime.arithmetic()));
  if (mixed) scalar(kScale).fill_(rule_.first_scale);
  if (rule_.kind >= UpdateRule::Kind::kServerAdam) vector(1).fill_(rule_.epsilon * rule_.epsilon);
}

void Stepper::step(const at::Tensor& gradient) {
  const double rate = lr();
  ++steps_;
  if (try_fused(gradient, rate)) return;
  const at::Tensor whole = weights_.to(runtime_->arithmetic());
  const at::Tensor w = whole.slice(1, 0, layout_->trainable);
  const at::Tensor g = gradient.slice(1, 0, layout_->trainable).to(runtime_->arithmetic());
  using enum UpdateRule::Kind;
  if (rule_.precision == UpdateRule::Precision::kMixed) {
    mixed_adam(w, g, rate);
  } else if (rule_.kind == kSgd) {
    sgd(w, clipped(g), rate);
  } else if (rule_.kind == kAdam) {
    adam(w, clipped(g), rate);
  } else if (rule_.kind == kAdadelta) {
    adadelta(w, clipped(g), rate);
  } else {
    server_adam(w, g, rate);
  }
  if (layout_->has_statistics())
    whole.slice(1, layout_->trainable)
        .sub_(gradient.slice(1, layout_->trainable), rule_.statistics_rate);
  if (rule_.precision == UpdateRule::Precision::kHalf) {
    weights_.copy_(whole.to(at::kHalf));
  } else if (!whole.is_same(weights_)) {
    weights_.copy_(whole);
  }
}

bool Stepper::try_fused(const at::Tensor& gradient, double lr) const {
  const bool is_adam =
      rule_.kind == UpdateRule::Kind::kAdam && rule_.precision == UpdateRule::Precision::kFull;
  const bool has_momentum =
      rule_.kind == UpdateRule::Kind::kSgd && rule_.momentum > 0 && !rule_.nesterov;
  if (!runtime_->is_tuned() || layout_->has_statistics() || !(is_adam || has_momentum))
    return false;
  const at::Tensor g = clipped(gradient);
  with_numbers(weights_, [&]<class T>(T* weights) {
    T* state = state_.data_ptr<T>();
    if (has_momentum) {
      cpu_kernels<T>().momentum(T(lr), T(rule_.momentum), layout_->count, g.data_ptr<T>(), weights,
                                state);
      return;
    }
    const auto steps = static_cast<double>(steps_);
    cpu_kernels<T>().adam({T(1 - rule_.momentum), T(1 - rule_.square_decay), T(rule_.epsilon),
                           T(lr / (1 - std::pow(rule_.momentum, steps))),
                           T(1 / std::sqrt(1 - std::pow(rule_.square_decay, steps))),
                           T(1 - (lr * rule_.weight_decay))},
                          layout_->count, g.data_ptr<T>(), weights, state, state + layout_->count);
  });
  return true;
}

/// As torch.nn.utils.clip_grad_norm_.
at::Tensor Stepper::clipped(const at::Tensor& gradient) const {
  if (rule_.clip_norm == 0) return gradient;
  return gradient * gradient.norm(2, 1, /*keepdim=*/true)
                        .add_(1e-6)
                        .reciprocal_()
                        .mul_(rule_.clip_norm)
                        .clamp_max_(1);
}

/// v = μ v + g;  w -= lr v, or for Nesterov, w -= lr (g + μ v)
void Stepper::sgd(const at::Tensor& w, const at::Tensor& g, double lr) const {
  const at::Tensor v = state_.defined() ? vector(0).mul_(rule_.momentum).add_(g) : g;
  w.sub_(rule_.nesterov ? g.add(v, rule_.momentum) : v, lr);
}

/// m and v are running means of g and g²;  w -= lr m̂ / (√v̂ + ε), where hats undo their bias.
void Stepper::adam(const at::Tensor& w, const at::Tensor& g, double lr) const {
  const bool half = rule_.precision == UpdateRule::Precision::kHalf;
  const auto steps = static_cast<double>(steps_);
  const at::Tensor m = vector(0).to(w.dtype()).lerp_(g, 1 - rule_.momentum);
  const at::Tensor v = half ? vector(1).to(w.dtype()).square() : vector(1);
  const at::Tensor root = v.mul_(rule_.square_decay).addcmul_(g, g, 1 - rule_.square_decay).sqrt();
  if (half) {
    vector(0).copy_(m);
    vector(1).copy_(root);
  }
  if (rule_.weight_decay > 0) w.mul_(1 - (lr * rule_.weight_decay));
  w.addcdiv_(m, root.div_(std::sqrt(1 - std::pow(rule_.square_decay, steps))).add_(rule_.epsilon),
             -lr / (1 - std::pow(rule_.momentum, steps)));
}

/// As torch.amp.GradScaler around Adam. Whether to skip is decided on the device, without a wait.
void Stepper::mixed_adam(const at::Tensor& w, const at::Tensor& gradient, double lr) const {
  const at::Tensor scale = scalar(kScale);
  const at::Tensor narrow = (gradient * scale).to(at::kHalf);
  const at::Tensor fits = narrow.isfinite().all(1, /*keepdim=*/true);
  const at::Tensor g = clipped(narrow.to(w.dtype()) / scale);
  const auto update = [&](const at::Tensor& old, const at::Tensor& fresh) {
    return old.copy_(at::where(fits, fresh, old));
  };

  const at::Tensor steps = scalar(kStepsTaken).add_(fits);
  const at::Tensor m = update(vector(0), vector(0).lerp(g, 1 - rule_.momentum));
  const at::Tensor v = update(vector(1), vector(1).lerp(g.square(), 1 - rule_.square_decay));
  const at::Tensor direction =
      m / (1 - at::pow(rule_.momentum, steps)) /
      ((v / (1 - at::pow(rule_.square_decay, steps))).sqrt() + rule_.epsilon);
  update(w, (w * (1 - (lr * rule_.weight_decay))) - (lr * direction));

  const at::Tensor clean = scalar(kCleanSteps).add_(1).mul_(fits);
  const at::Tensor grows = clean.ge(rule_.growth_interval);
  scale.copy_(at::where(fits, at::where(grows, scale * 2, scale), scale / 2));
  clean.masked_fill_(grows, 0);
}

/// v and u are running means of g² and d²;  d = g √(u + ε) / √(v + ε);  w -= lr d
void Stepper::adadelta(const at::Tensor& w, const at::Tensor& g, double lr) const {
  const double rho = rule_.square_decay;
  const at::Tensor v = vector(0).mul_(rho).addcmul_(g, g, 1 - rho);
  const at::Tensor d =
      vector(1).add(rule_.epsilon).sqrt_().div_(v.add(rule_.epsilon).sqrt_()).mul_(g);
  vector(1).mul_(rho).addcmul_(d, d, 1 - rho);
  w.sub_(d, lr);
}

/// Reddi et al., Adaptive federated optimization, Algorithm 2: v starts at ε², and no bias is
/// undone. Adam has v -= (1 - β₂)(v - g²), and Yogi v -= (1 - β₂) g² sign(v - g²);  w -= lr m / (√v
/// + ε)
void Stepper::server_adam(const at::Tensor& w, const at::Tensor& g, double lr) const {
  const at::Tensor gap = vector(1) - g.square();
  vector(1).sub_(rule_.kind == UpdateRule::Kind::kServerYogi ? g.square() * gap.sign() : gap,
                 1 - rule_.square_decay);
  w.addcdiv_(vector(0).lerp_(g, 1 - rule_.momentum), vector(1).sqrt().add_(rule_.epsilon), -lr);
}

}  // namespace starling
