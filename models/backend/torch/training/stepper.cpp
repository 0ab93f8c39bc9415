#include "models/backend/torch/training/stepper.h"

#include <ATen/ATen.h>
#include <cmath>

#include "models/torch/extension.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// torch.nn.utils.clip_grad_norm_ adds this to a norm.
constexpr double kNormSlack = 1e-6;

struct OwnOptimizer {
  UpdateRule::Kind code;
  std::string name;
  detail::StepDirection direction;
};

CodeTable<OwnOptimizer>& own_optimizers() {
  static CodeTable<OwnOptimizer> table("optimizer");
  return table;
}

bool is_for_servers(UpdateRule::Kind kind) {
  return kind == UpdateRule::Kind::kServerAdam || kind == UpdateRule::Kind::kServerYogi;
}

}  // namespace

void detail::register_optimizer(UpdateRule::Kind kind, const std::string& name,
                                StepDirection direction) {
  // A process may fill several catalogs from one plug-in.
  const OwnOptimizer* known = own_optimizers().find(kind);
  if (known == nullptr || known->name != name)
    own_optimizers().add({kind, name, std::move(direction)});
}

Stepper::Stepper(const Runtime& runtime, const Layout& layout, std::vector<ApplyOp> ops,
                 const at::Tensor& weights, at::Tensor state)
    : runtime_(&runtime),
      layout_(&layout),
      ops_(std::move(ops)),
      rule_(ops_.front().rule),
      weights_(runtime.for_training(weights)),
      state_(std::move(state)) {
  if (!state_.defined() && rule_.state_vectors() > 0) {
    const bool mixed = rule_.precision == UpdateRule::Precision::kMixed;
    state_ = at::zeros(
        {weights_.size(0), (rule_.state_vectors() * layout.count) + (mixed ? kScalars : 0)},
        runtime.options().dtype(
            rule_.precision == UpdateRule::Precision::kHalf ? at::kHalf : runtime.arithmetic()));
    if (mixed) scalar(kScale).fill_(rule_.first_scale);
    if (is_for_servers(rule_.kind)) vector(1).fill_(rule_.epsilon * rule_.epsilon);
  }
  if (!rule_.rate_shares.empty()) {
    rate_shares_ = at::zeros({layout.count}, runtime.options().dtype(runtime.arithmetic()));
    for (const Block& block : layout.blocks) {
      if (const std::optional<std::size_t> place = rule_.rate_of(block.name))
        rate_shares_.narrow(0, block.offset, block.count()).fill_(rule_.rate_shares[*place].share);
    }
    rate_shares_ = rate_shares_.narrow(0, 0, layout.trainable);
  }
  all_weights_ = weights_;
  all_state_ = state_;
}

std::vector<at::Tensor> Stepper::results() const {
  return {runtime_->for_storing(all_weights_), all_state_};
}

void Stepper::keep_stepping(std::int64_t models) {
  if (models == weights_.size(0)) return;
  weights_ = weights_.narrow(0, 0, models);
  if (state_.defined()) state_ = state_.narrow(0, 0, models);
  if (offsets_.defined()) offsets_ = offsets_.narrow(0, 0, models);
}

PerModel Stepper::minus_lr() const {
  return for_each_model([this](std::int64_t model) { return -lr(model); });
}

double Stepper::built_up(double decay, std::int64_t model) const {
  return 1 - std::pow(decay, static_cast<double>(ops_[model].steps_before + steps_ + 1));
}

void Stepper::decay_weights(const at::Tensor& w) const {
  if (rule_.weight_decay == 0) return;
  for_each_model([this](std::int64_t model) {
    return 1 - (lr(model) * rule_.weight_decay);
  }).multiply(w);
}

void Stepper::step(const at::Tensor& gradient) {
  const std::int64_t trained = layout_->trainable;
  if (offsets_.defined() && !may_skip_the_gradient())
    gradient.slice(1, 0, trained).add_(offsets_.slice(1, 0, trained));
  if (has_tuned_update()) {
    const at::Tensor g = gradient.slice(1, 0, trained).to(weights_.dtype());
    with_numbers(g, [&]<class T>(T* numbers) {
      Update<T> update = next_update<T>();
      if (!may_skip_the_gradient()) update.offset = nullptr;
      if (rule_.clip_norm > 0)
        update.gain =
            T(std::min(rule_.clip_norm /
                           (std::sqrt(cpu_kernels<T>().messages.sum_of_squares(numbers, trained)) +
                            kNormSlack),
                       1.0));
      cpu_kernels<T>().update(update, 0, trained, numbers);
    });
    step_statistics(weights_, gradient);
  } else {
    step_with_tensors(gradient);
  }
  if (rounding() != Rounding::kNone) {
    const std::int64_t first = has_tuned_update() ? trained : 0;
    cpu_kernels<float>().round(rounding(), weights_.data_ptr<float>() + first,
                               layout_->count - first);
  }
  ++steps_;
}

void Stepper::step_statistics(const at::Tensor& weights, const at::Tensor& gradient) const {
  if (!layout_->has_statistics()) return;
  weights.slice(1, layout_->trainable)
      .sub_(gradient.slice(1, layout_->trainable), rule_.statistics_rate);
}

void Stepper::step_with_tensors(const at::Tensor& gradient) const {
  const at::Tensor whole = weights_.to(runtime_->arithmetic());
  const at::Tensor w = whole.slice(1, 0, layout_->trainable);
  const at::Tensor g = gradient.slice(1, 0, layout_->trainable).to(runtime_->arithmetic());
  // Every rule moves the weights in proportion to its rate, which its state does not depend on.
  const at::Tensor before = rate_shares_.defined() ? w.clone() : at::Tensor();
  using enum UpdateRule::Kind;
  if (rule_.precision == UpdateRule::Precision::kMixed) {
    mixed_adam(w, g);
  } else if (rule_.kind == kSgd) {
    sgd(w, clipped(g));
  } else if (rule_.kind == kAdam) {
    adam(w, clipped(g));
  } else if (rule_.kind == kAdadelta) {
    adadelta(w, clipped(g));
  } else if (rule_.kind == kRmsProp) {
    rms_prop(w, clipped(g));
  } else if (is_for_servers(rule_.kind)) {
    server_adam(w, g);
  } else {
    plug_in(w, clipped(g));
  }
  if (before.defined()) w.copy_(before.lerp_(w, rate_shares_));
  step_statistics(whole, gradient);
  if (rule_.precision == UpdateRule::Precision::kHalf) {
    weights_.copy_(whole.to(at::kHalf));
  } else if (!whole.is_same(weights_)) {
    weights_.copy_(whole);
  }
}

bool Stepper::has_tuned_update() const {
  return !runtime_->obstacle() && rule_.precision == UpdateRule::Precision::kFull &&
         rule_.rate_shares.empty() &&
         (rule_.kind == UpdateRule::Kind::kSgd || rule_.kind == UpdateRule::Kind::kAdam);
}

Rounding Stepper::rounding() const {
  const at::ScalarType stored = runtime_->options().dtype().toScalarType();
  if (stored == weights_.scalar_type()) return Rounding::kNone;
  return stored == at::kHalf ? Rounding::kFloat16 : Rounding::kBfloat16;
}

template <class T>
Update<T> Stepper::next_update() const {
  using Kind = Update<T>::Kind;
  const double rate = lr(0);
  Update<T> update{.lr = T(rate),
                   .momentum = T(rule_.momentum),
                   .offset = offsets_.defined() ? offsets_.const_data_ptr<T>() : nullptr,
                   .weights = weights_.data_ptr<T>(),
                   .rounding = rounding()};
  if (!state_.defined()) return update;
  update.mean = state_.data_ptr<T>();
  update.kind = rule_.nesterov ? Kind::kNesterov : Kind::kMomentum;
  if (rule_.kind == UpdateRule::Kind::kSgd) return update;
  update.kind = Kind::kAdam;
  update.square = update.mean + layout_->count;
  update.adam = {T(1 - rule_.momentum),
                 T(1 - rule_.square_decay),
                 T(rule_.epsilon),
                 T(rate / built_up(rule_.momentum, 0)),
                 T(1 / std::sqrt(built_up(rule_.square_decay, 0))),
                 T(1 - (rate * rule_.weight_decay))};
  return update;
}

template Update<float> Stepper::next_update() const;
template Update<double> Stepper::next_update() const;

/// As torch.nn.utils.clip_grad_norm_.
at::Tensor Stepper::clipped(const at::Tensor& gradient) const {
  if (rule_.clip_norm == 0) return gradient;
  return gradient * gradient.norm(2, 1, /*keepdim=*/true)
                        .add_(kNormSlack)
                        .reciprocal_()
                        .mul_(rule_.clip_norm)
                        .clamp_max_(1);
}

/// v = μ v + g;  w -= lr v, or for Nesterov, w -= lr (g + μ v)
void Stepper::sgd(const at::Tensor& w, const at::Tensor& g) const {
  const at::Tensor v = state_.defined() ? vector(0).mul_(rule_.momentum).add_(g) : g;
  minus_lr().add_times(w, rule_.nesterov ? g.add(v, rule_.momentum) : v);
}

/// m and v are running means of g and g²;  w -= lr m̂ / (√v̂ + ε), where hats undo their bias.
void Stepper::adam(const at::Tensor& w, const at::Tensor& g) const {
  const bool half = rule_.precision == UpdateRule::Precision::kHalf;
  const at::Tensor m = vector(0).to(w.dtype()).lerp_(g, 1 - rule_.momentum);
  const at::Tensor v = half ? vector(1).to(w.dtype()).square() : vector(1);
  const at::Tensor root = v.mul_(rule_.square_decay).addcmul_(g, g, 1 - rule_.square_decay).sqrt();
  if (half) {
    vector(0).copy_(m);
    vector(1).copy_(root);
  }
  decay_weights(w);
  const PerModel root_built_up = for_each_model(
      [this](std::int64_t model) { return std::sqrt(built_up(rule_.square_decay, model)); });
  const PerModel factor = for_each_model(
      [this](std::int64_t model) { return -lr(model) / built_up(rule_.momentum, model); });
  factor.add_times_ratio(w, m, root_built_up.divide(root).add_(rule_.epsilon));
}

/// As torch.amp.GradScaler around Adam. Whether to skip is decided on the device, without a wait.
void Stepper::mixed_adam(const at::Tensor& w, const at::Tensor& gradient) const {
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
  const at::Tensor decayed = w.clone();
  decay_weights(decayed);
  update(w, decayed.add_(minus_lr().multiply(direction)));

  const at::Tensor clean = scalar(kCleanSteps).add_(1).mul_(fits);
  const at::Tensor grows = clean.ge(rule_.growth_interval);
  scale.copy_(at::where(fits, at::where(grows, scale * 2, scale), scale / 2));
  clean.masked_fill_(grows, 0);
}

/// v and u are running means of g² and d²;  d = g √(u + ε) / √(v + ε);  w -= lr d
void Stepper::adadelta(const at::Tensor& w, const at::Tensor& g) const {
  const double rho = rule_.square_decay;
  const at::Tensor v = vector(0).mul_(rho).addcmul_(g, g, 1 - rho);
  const at::Tensor d =
      vector(1).add(rule_.epsilon).sqrt_().div_(v.add(rule_.epsilon).sqrt_()).mul_(g);
  vector(1).mul_(rho).addcmul_(d, d, 1 - rho);
  minus_lr().add_times(w, d);
}

/// v is a running mean of g²;  b = μ b + g / (√v + ε);  w -= lr b
void Stepper::rms_prop(const at::Tensor& w, const at::Tensor& g) const {
  const at::Tensor v = vector(0).mul_(rule_.square_decay).addcmul_(g, g, 1 - rule_.square_decay);
  minus_lr().add_times(w, vector(1).mul_(rule_.momentum).addcdiv_(g, v.sqrt().add_(rule_.epsilon)));
}

/// Reddi et al., Adaptive federated optimization, Algorithm 2: v starts at ε², and no bias is
/// undone. Adam has v -= (1 - β₂)(v - g²), and Yogi v -= (1 - β₂) g² sign(v - g²).
/// Then w -= lr m / (√v + ε).
void Stepper::server_adam(const at::Tensor& w, const at::Tensor& g) const {
  const at::Tensor gap = vector(1) - g.square();
  vector(1).sub_(rule_.kind == UpdateRule::Kind::kServerYogi ? g.square() * gap.sign() : gap,
                 1 - rule_.square_decay);
  minus_lr().add_times_ratio(w, vector(0).lerp_(g, 1 - rule_.momentum),
                             vector(1).sqrt().add_(rule_.epsilon));
}

/// It takes one model at a time, since its rule may have a norm or a sum over all the numbers.
void Stepper::plug_in(const at::Tensor& w, const at::Tensor& g) const {
  const OwnOptimizer& own = own_optimizers().at(rule_.kind);
  const OpArguments arguments(rule_.own_arguments);
  const std::string who = "the optimizer " + own.name;
  for (std::int64_t model = 0; model < w.size(0); ++model) {
    OptimizerStep step{w[model], g[model], {}, ops_[model].steps_before + steps_};
    for (int which = 0; which < rule_.state_vectors(); ++which)
      step.state.push_back(vector(which)[model]);
    const at::Tensor direction = naming_errors(who, [&] { return own.direction(step, arguments); });
    if (!direction.defined() || direction.sizes() != step.weights.sizes())
      throw std::invalid_argument(who + " must give one number for each weight");
    step.weights.sub_(direction, lr(model));
  }
}

}  // namespace starling
