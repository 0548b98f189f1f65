// A CUDA program, on the driver API, whose requests must give their device memory back.
//
//   c++ -g upload.cpp $(pkg-config --cflags --libs whoholds) -lcuda -o upload
//   ./upload            a second copy in pinned memory, and a workspace that outlives its request
//   ./upload --fixed    none

#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>
#include <whoholds/whoholds.hpp>

constexpr size_t kWeightBytes = 32 << 20;
constexpr size_t kLayerBytes = 1 << 20;
constexpr size_t kWorkspaceBytes = 16 << 20;

bool fixed = false;
std::vector<char> decoded;
std::vector<CUdeviceptr> workspaces;

void Check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "the driver returned error %d\n", result);
  std::exit(2);
}

void PrintKind(const char* what, const void* address) {
  const char* const kinds[] = {"private", "file", "shared", "pinned", "device"};
  if (const auto place = whoholds::Where(address))
    std::printf("%s: %s memory\n", what, kinds[place->memory]);
}

void Decode(void* weights) {
  std::generate_n(static_cast<uint64_t*>(weights), kWeightBytes / 8, std::mt19937_64());
}

// The weights stay in pinned memory, and each request uploads the layer that it needs.
void* LoadWeights() {
  void* pinned = nullptr;
  Check(cuMemAllocHost(&pinned, kWeightBytes));
  if (fixed) {
    Decode(pinned);
  } else {
    decoded.resize(kWeightBytes);
    Decode(decoded.data());
    std::memcpy(pinned, decoded.data(), decoded.size());  // second_copy
  }
  return pinned;
}

void Answer(const void* layer) {
  const whoholds::FreedScope request("request");
  CUdeviceptr workspace = 0;
  Check(cuMemAlloc(&workspace, kWorkspaceBytes));  // retained
  Check(cuMemcpyHtoD(workspace, layer, kLayerBytes));
  PrintKind("the workspace", reinterpret_cast<void*>(workspace));
  if (fixed) return Check(cuMemFree(workspace));
  workspaces.push_back(workspace);
  whoholds_declare_owner(reinterpret_cast<void*>(workspace), "workspaces");
}

int main(int argc, char** argv) {
  fixed = argc > 1 && std::strcmp(argv[1], "--fixed") == 0;
  const whoholds::Watch watch({"output=upload-memory"});
  CUcontext context = nullptr;
  Check(cuInit(0));
  Check(cuDevicePrimaryCtxRetain(&context, 0));
  Check(cuCtxSetCurrent(context));

  void* weights = LoadWeights();
  PrintKind("the weights", weights);
  for (int request = 0; request < 3; ++request)
    Answer(static_cast<char*>(weights) + (request * kLayerBytes));

  const whoholds::Answer report = whoholds::Report();
  std::fputs(report.text(), stdout);
  for (const CUdeviceptr workspace : workspaces) Check(cuMemFree(workspace));
  Check(cuMemFreeHost(weights));
  return report.ok() && report.count() == 0 ? 0 : 1;
}
