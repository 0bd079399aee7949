// Two pieces of work on two streams, with and without what orders them. See test_streams.py.
#include <ATen/hip/HIPContext.h>
#include <torch/extension.h>

__global__ void add_one(int* x) { x[threadIdx.x] += 1; }
__global__ void add_one_atomically(int* x) { atomicAdd(x + threadIdx.x, 1); }

hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
  hipStream_t stream;
  C10_HIP_CHECK(hipStreamCreateWithFlags(&stream, flags));
  return stream;
}

hipEvent_t recorded(hipStream_t stream) {
  hipEvent_t event;
  C10_HIP_CHECK(hipEventCreate(&event));
  C10_HIP_CHECK(hipEventRecord(event, stream));
  return event;
}

// Zeroes x on the default stream, and adds to it on another.
void zero_then_add(at::Tensor tensor, std::string order) {
  int* x = tensor.data_ptr<int>();
  hipStream_t side = new_stream(order == "blocking stream" ? hipStreamDefault : hipStreamNonBlocking);
  hipEvent_t early = recorded(nullptr);
  C10_HIP_CHECK(hipMemset(x, 0, 4 * tensor.numel()));
  int first;
  if (order == "early event") C10_HIP_CHECK(hipStreamWaitEvent(side, early, 0));
  if (order == "event") C10_HIP_CHECK(hipStreamWaitEvent(side, recorded(nullptr), 0));
  if (order == "host waits for event") C10_HIP_CHECK(hipEventSynchronize(recorded(nullptr)));
  if (order == "host waits for other stream") C10_HIP_CHECK(hipStreamSynchronize(side));
  if (order == "host waits for stream") at::hip::getCurrentHIPStream().synchronize();
  if (order == "host waits for device") C10_HIP_CHECK(hipDeviceSynchronize());
  if (order == "copy to host") C10_HIP_CHECK(hipMemcpy(&first, x, 4, hipMemcpyDeviceToHost));
  add_one<<<1, tensor.numel(), 0, side>>>(x);
  C10_HIP_CHECK(hipStreamSynchronize(side));
}

// Two streams add to two words each, the second from `shift` on.
void side_by_side(at::Tensor tensor, int shift, bool atomically) {
  auto kernel = atomically ? add_one_atomically : add_one;
  kernel<<<1, 2, 0, new_stream()>>>(tensor.data_ptr<int>());
  kernel<<<1, 2, 0, new_stream()>>>(tensor.data_ptr<int>() + shift);
}

void two_nodes(at::Tensor tensor, bool in_order) {
  hipGraph_t graph;
  hipGraphNode_t first, second;
  hipGraphExec_t runnable;
  void* x = tensor.data_ptr();
  void* parameters[] = {&x};
  hipKernelNodeParams launch{dim3(tensor.numel()), nullptr, (void*)add_one, dim3(1), parameters, 0};
  C10_HIP_CHECK(hipGraphCreate(&graph, 0));
  C10_HIP_CHECK(hipGraphAddKernelNode(&first, graph, nullptr, 0, &launch));
  C10_HIP_CHECK(hipGraphAddKernelNode(&second, graph, &first, in_order, &launch));
  C10_HIP_CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  C10_HIP_CHECK(hipGraphLaunch(runnable, 0));
  C10_HIP_CHECK(hipGraphLaunch(runnable, 0));
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("zero_then_add", &zero_then_add).def("side_by_side", &side_by_side).def("two_nodes", &two_nodes);
}
