#include "engine/gpu/cudnn.hpp"

#include <cudnn_graph.h>

#include "engine/base/gpu_memory.hpp"
#include "engine/gpu/runtime.hpp"

namespace caffe::gpu::cudnn {
namespace {

using Precision = SolverParameter::Precision;
using Numbers = vector<int64_t>;

void Check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  char detail[512] = "";
  cudnnGetLastErrorString(detail, sizeof detail);
  LOG(FATAL) << "cuDNN failed with " << cudnnGetErrorString(status) << ". " << detail;
}

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created;
    Check(cudnnBackendCreateDescriptor(type, &created));
    raw_.reset(created, cudnnBackendDestroyDescriptor);
  }
  cudnnBackendDescriptor_t raw() const { return raw_.get(); }

  template <typename T>
  Descriptor& Set(Name name, Type type, const T& value, int64_t count = 1) {
    Check(cudnnBackendSetAttribute(raw(), name, type, count, &value));
    return *this;
  }
  Descriptor& Set(Name name, const Numbers& values) {
    return Set(name, CUDNN_TYPE_INT64, values[0], values.size());
  }
  Descriptor& Link(Name name, const Descriptor& part) {
    parts_.push_back(part);
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.raw());
  }
  bool TryToFinalize() const { return cudnnBackendFinalize(raw()) == CUDNN_STATUS_SUCCESS; }
  Descriptor Finalize() const {
    Check(cudnnBackendFinalize(raw()));
    return *this;
  }

  // Fills at most the given `values`, and returns those that it did.
  template <typename T>
  vector<T> Get(Name name, Type type, vector<T> values) const {
    int64_t count = 0;
    Check(cudnnBackendGetAttribute(raw(), name, type, values.size(), &count, values.data()));
    values.resize(std::min<size_t>(count, values.size()));
    return values;
  }
  vector<Descriptor> GetParts(Name name, cudnnBackendDescriptorType_t type, int most) const {
    vector<Descriptor> parts;
    vector<cudnnBackendDescriptor_t> raws;
    for (int i = 0; i < most; ++i) {
      raws.push_back(parts.emplace_back(type).raw());
      parts.back().parts_.push_back(*this);
    }
    parts.erase(parts.begin() + Get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raws).size(), parts.end());
    return parts;
  }

 private:
  vector<Descriptor> parts_;  // kept alive for as long as this is
  std::shared_ptr<void> raw_;
};

struct Plan {
  Descriptor descriptor;
  int64_t workspace;
  int64_t calls;                 // 1, or one for each group
  std::array<int64_t, 3> steps;  // between the groups' x, w and y, in bytes
};

// Never destroyed: cuDNN's own state may go first when the process ends.
struct Context {
  Context() { Check(cudnnCreate(&handle)); }
  cudnnHandle_t handle;
  map<string, Plan>& plans = *new map<string, Plan>;
  Buffer workspace;
};

constexpr int64_t kIds[] = {'x', 'w', 'y'};

Descriptor Tensor(int64_t id, Precision precision, const Numbers& sizes, int64_t calls = 1) {
  const int64_t pixel = sizes[1] * calls;
  const auto type = precision == SolverParameter::BFLOAT16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, {pixel * sizes[2] * sizes[3], 1, pixel * sizes[3], pixel})
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .Finalize();
}

// cuDNN tells the number of groups from the channels of x and w.
Descriptor Graph(Pass pass, const ConvolutionShape& shape, Precision precision, int64_t calls) {
  struct Names {
    cudnnBackendDescriptorType_t operation;
    Descriptor::Name x, w, y, convolution, alpha, beta;
  };
#define NAMES(operation, pass, x, w, y)                               \
  Names{CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR, \
        NAME(pass, x),                                                \
        NAME(pass, w),                                                \
        NAME(pass, y),                                                \
        NAME(pass, CONV_DESC),                                        \
        NAME(pass, ALPHA),                                            \
        NAME(pass, BETA)}
#define NAME(pass, part) CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##part
  const Names names = pass == Pass::kForward        ? NAMES(FORWARD, FORWARD, X, W, Y)
                      : pass == Pass::kBackwardData ? NAMES(BACKWARD_DATA, BWD_DATA, DX, W, DY)
                                                    : NAMES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY);
#undef NAME
#undef NAMES
  const auto &y = shape.y, &x = shape.x;
  const Descriptor convolution =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {y.pad, x.pad})
          .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {y.pad, x.pad})
          .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {y.dilation, x.dilation})
          .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {y.stride, x.stride})
          .Finalize();
  const Descriptor operation =
      Descriptor(names.operation)
          .Link(names.x, Tensor(kIds[0], precision,
                                {shape.images, shape.channels / calls, y.in, x.in}, calls))
          .Link(names.w,
                Tensor(kIds[1], precision,
                       {shape.outputs / calls, shape.channels / shape.groups, y.kernel, x.kernel}))
          .Link(names.y, Tensor(kIds[2], precision,
                                {shape.images, shape.outputs / calls, y.out, x.out}, calls))
          .Link(names.convolution, convolution)
          .Set(names.alpha, CUDNN_TYPE_FLOAT, 1.f)
          .Set(names.beta, CUDNN_TYPE_FLOAT, 0.f)
          .Finalize();
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, PerDevice<Context>().handle)
      .Finalize();
}

// Not engines that round more than the precision allows, or that take seconds to compile.
bool Acceptable(const Descriptor& configuration, Precision precision) {
  const Descriptor engine =
      configuration.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  for (auto note :
       engine.Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                  vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT))) {
    if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
        (note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION &&
         precision != SolverParameter::BFLOAT16) ||
        (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && precision == SolverParameter::FLOAT32))
      return false;
  }
  const auto notes = engine.Get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  return !std::count(notes.begin(), notes.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

vector<Plan> Candidates(Pass pass, const ConvolutionShape& shape, Precision precision,
                        int64_t calls) {
  const int64_t bytes = precision == SolverParameter::BFLOAT16 ? 2 : 4;
  const std::array steps{bytes * shape.channels / calls, bytes * shape.weights() / calls,
                         bytes * shape.outputs / calls};
  if (calls > 1 && (steps[0] % 16 || steps[2] % 16)) return {};
  const Descriptor graph = Graph(pass, shape, precision, calls);
  constexpr size_t kEnough = 6;
  constexpr int64_t kMostWorkspace = 1 << 30;
  vector<Plan> plans;
  for (auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!plans.empty() || !heuristic.TryToFinalize()) continue;
    for (const Descriptor& configuration : heuristic.GetParts(
             CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 256)) {
      if (plans.size() == kEnough || !Acceptable(configuration, precision)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, PerDevice<Context>().handle)
          .Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (!plan.TryToFinalize()) continue;
      const int64_t size =
          plan.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Numbers(1)).at(0);
      if (size <= kMostWorkspace) plans.push_back({plan, size, calls, steps});
    }
  }
  return plans;
}

using Arrays = std::array<const char*, 3>;

cudnnStatus_t Execute(const Plan& plan, Arrays arrays, Buffer* workspace) {
  for (int call = 0; call < plan.calls; ++call) {
    const Descriptor pack =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kIds[0], 3)
            .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, arrays[0], 3)
            .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                 workspace->Hold<char>(plan.workspace))
            .Finalize();
    const cudnnStatus_t status =
        cudnnBackendExecute(PerDevice<Context>().handle, plan.descriptor.raw(), pack.raw());
    if (status != CUDNN_STATUS_SUCCESS) return status;
    for (int i = 0; i < 3; ++i) arrays[i] += plan.steps[i];
  }
  return CUDNN_STATUS_SUCCESS;
}

Plan Fastest(const vector<Plan>& plans, const Arrays& arrays) {
  const auto start = NewEvent(cudaEventDefault), stop = NewEvent(cudaEventDefault);
  Buffer workspace;  // Only the winner's size is kept.
  const Plan* best = nullptr;
  float lowest = INFINITY, time;
  for (const Plan& plan : plans) {
    if (Execute(plan, arrays, &workspace) != CUDNN_STATUS_SUCCESS) continue;
    CUDA_CHECK(cudaEventRecord(start.get()));
    for (int i = 0; i < 3; ++i) Check(Execute(plan, arrays, &workspace));
    CUDA_CHECK(cudaEventRecord(stop.get()));
    CUDA_CHECK(cudaEventSynchronize(stop.get()));
    CUDA_CHECK(cudaEventElapsedTime(&time, start.get(), stop.get()));
    if (time < lowest) best = &plan, lowest = time;
  }
  REQUIRE(best) << "cuDNN has no method for this convolution. Give it 'engine: CAFFE'.";
  return *best;
}

}  // namespace

void Convolve(Pass pass, const ConvolutionShape& shape, Precision precision, const void* x,
              const void* w, const void* y) {
  Context& context = PerDevice<Context>();
  const string key =
      string(reinterpret_cast<const char*>(&shape), sizeof shape) + char(pass) + char(precision);
  const Arrays arrays{static_cast<const char*>(x), static_cast<const char*>(w),
                      static_cast<const char*>(y)};
  if (!context.plans.count(key)) {
    vector<Plan> plans = Candidates(pass, shape, precision, 1);
    if (shape.groups > 1 && shape.groups <= 4) {  // cuDNN's best kernels lack groups.
      for (const Plan& plan : Candidates(pass, shape, precision, shape.groups))
        plans.push_back(plan);
    }
    context.plans.emplace(key, Fastest(plans, arrays));
  }
  Check(Execute(context.plans.at(key), arrays, &context.workspace));
}

}  // namespace caffe::gpu::cudnn
