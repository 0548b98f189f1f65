// What whoholds knows about other software by name: its libraries, packages, types and functions.
// Both the watched process and analysis use it, so nothing here allocates or needs initialising.
//
// These are names that a library chose. Match them only against frames, types and files that are
// not the user's own, and only as whole words.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "recording/installed_paths.h"

namespace whoholds::known {

// ---- Matching

using Names = std::span<const std::string_view>;

template <typename... Texts>
constexpr std::array<std::string_view, sizeof...(Texts)> ListOf(Texts... texts) {
  return {texts...};
}

constexpr bool IsSmallLetter(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool IsCapital(char c) { return c >= 'A' && c <= 'Z'; }

// Words are runs of letters, and a capital after a small letter starts a new one.
constexpr bool IsWordBoundary(std::string_view text, size_t at) {
  const auto is_letter = [](char c) { return IsSmallLetter(c) || IsCapital(c); };
  return at == 0 || at >= text.size() || !is_letter(text[at - 1]) || !is_letter(text[at]) ||
         (IsSmallLetter(text[at - 1]) && IsCapital(text[at]));
}

// `word` is in small letters, and matches in either case.
constexpr bool HasWordAt(std::string_view text, size_t at, std::string_view word) {
  const auto is_same = [](char c, char small) {
    return (IsCapital(c) ? c - 'A' + 'a' : c) == small;
  };
  return std::ranges::equal(text.substr(at, word.size()), word, is_same) &&
         IsWordBoundary(text, at) && IsWordBoundary(text, at + word.size());
}

// "conv" is in "conv2d" and "mkldnn_conv", but not in "convert".
constexpr bool HasWord(std::string_view text, Names words) {
  for (size_t at = 0; at < text.size(); ++at) {
    for (const std::string_view word : words) {
      if (HasWordAt(text, at, word)) return true;
    }
  }
  return false;
}

constexpr bool StartsWithWord(std::string_view text, Names words) {
  return std::ranges::any_of(words, [&](auto word) { return HasWordAt(text, 0, word); });
}

constexpr bool IsOneOf(std::string_view name, Names names) {
  return std::ranges::find(names, name) != names.end();
}

constexpr bool StartsWithOneOf(std::string_view text, Names starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

constexpr bool HasOneOf(std::string_view path, Names folders) {
  return std::ranges::any_of(
      folders, [&](auto folder) { return path.find(folder) != std::string_view::npos; });
}

constexpr std::string_view FileNameOf(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// "at::empty" for "at::empty(long)" and "at::empty<float>()".
constexpr std::string_view WithoutParameters(std::string_view function) {
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  const size_t unnamed = function.find_first_of("(<");
  const bool is_unnamed =
      unnamed < function.size() && function.substr(unnamed).starts_with(kUnnamed);
  return function.substr(
      0, is_unnamed ? function.find_first_of("(<", unnamed + kUnnamed.size()) : unnamed);
}

// ---- Shared libraries

enum Trait : uint16_t {
  kKnown = 1,         // Not the user's code, wherever it is installed. All below have it.
  kRuntime = 2,       // Of C, C++ or the system. It starts threads, and allocates for its callers.
  kWindowsApi = 4,    // On Windows it calls our hooks on behalf of its own caller.
  kDriver = 8,        // Part of the CUDA driver, or a thin layer over it.
  kCudaRuntime = 16,  // Once it has unloaded, it drops a cudaFree without telling the driver.
  kKeepsWorkspaces = 32,  // It takes device memory on first use, and keeps it on purpose.
  kTorch = 64,
  kTorchPool = 128,     // torch's caching allocator.
  kKeepsArenas = 256,   // Its large heap blocks are arenas, which it hands out in pieces.
  kForeignCalls = 512,  // It calls C functions for an interpreter.
  kTorchPinnedCache = 1024,
};

struct Library {
  std::string_view name;  // Its first words, in small letters and without "lib".
  uint16_t traits = 0;
};

inline constexpr auto kLibraries = std::to_array<Library>({
    {"c.", kRuntime},
    {"c++", kRuntime},
    {"stdc++", kRuntime},
    {"ntdll", kRuntime},
    {"msvcrt", kRuntime},
    {"msvcp", kRuntime},
    {"vcruntime", kRuntime},
    {"kernel32", kRuntime | kWindowsApi},
    {"kernelbase", kRuntime | kWindowsApi},
    {"ucrtbase", kRuntime | kWindowsApi},
    {"ucrtbased", kRuntime | kWindowsApi},

    {"cuda.", kDriver},
    {"cudadebugger", kDriver},
    {"nvcuda", kDriver},
    {"nvidia", kDriver},
    {"cupti", kDriver},
    {"cudart", kDriver | kCudaRuntime},

    {"cublas", kKeepsWorkspaces},
    {"cudnn", kKeepsWorkspaces},
    {"cufft", kKeepsWorkspaces},
    {"cufftw", kKeepsWorkspaces},
    {"cufile", kKeepsWorkspaces},
    {"curand", kKeepsWorkspaces},
    {"cusolver", kKeepsWorkspaces},
    {"cusparse", kKeepsWorkspaces},
    {"nccl", kKeepsWorkspaces},
    {"nvinfer", kKeepsWorkspaces},
    {"nvshmem", kKeepsWorkspaces},

    {"torch", kTorch},
    {"torch_cuda", kTorch | kTorchPinnedCache},
    {"torchaudio", kTorch},
    {"torchvision", kTorch},
    {"c10"},
    {"c10_cuda", kTorchPool},

    {"onnxruntime", kKeepsArenas},
    {"ffi", kForeignCalls},

    {"blis"},
    {"gomp"},
    {"iomp"},
    {"mkl"},
    {"openblas"},
    {"openblasp"},
    {"vcomp"},
    {"whoholds"},
});

// Whether the path is that of a known library with any of the traits.
constexpr bool LibraryIs(std::string_view path, unsigned traits) {
  std::string_view name = FileNameOf(path);
  if (name.starts_with("lib")) {
    name.remove_prefix(3);
  } else if (!name.ends_with(".dll") && !name.ends_with(".DLL") &&
             name.find("_pybind11_state") == std::string_view::npos) {
    return false;
  }
  return std::ranges::any_of(kLibraries, [&](const Library& library) {
    return ((library.traits | kKnown) & traits) != 0 && HasWordAt(name, 0, library.name);
  });
}

inline constexpr auto kSystemLibraryFolders = ListOf("/lib/", "/lib32/", "/lib64/", "/usr/lib/",
                                                     "/usr/lib32/", "/usr/lib64/", "/usr/libexec/");
inline constexpr auto kSystemDataFolders = ListOf("/etc/", "/proc/", "/sys/", "/usr/share/");
// The standard library's extensions on Windows, and conda's libraries there.
inline constexpr auto kWindowsLibraryFolders = ListOf("/DLLs/", "/Library/bin/");

// Whether a shared library came with the system, Python or a framework.
inline bool IsInstalledLibrary(std::string_view path) {
  return StartsWithOneOf(path, kSystemLibraryFolders) || recording::IsInstalledPython(path) ||
         LibraryIs(path, kKnown);
}

// Sources that are compiled into the user's program without being the user's.
inline constexpr auto kSystemSourceRoots = ListOf("/usr/include/", "/usr/lib/", "/rustc/");
inline constexpr auto kToolchainFolders = ListOf(
    "/include/c++/", "/include/whoholds/", "/.cargo/registry/", "/VC/Tools/MSVC/", "/Windows Kits/",
    "/src/vctools/", "mingw32/include/", "/mingw-w64/include/", "/mingw-w64-crt/");

// ---- CUDA

// The runtime's allocating functions, which lie in the user's program if it links them statically.
inline constexpr auto kCudaRuntimeAllocators =
    ListOf("cudaMalloc", "cudaMalloc3D", "cudaMalloc3DArray", "cudaMallocArray", "cudaMallocAsync",
           "cudaMallocAsync_ptsz", "cudaMallocFromPoolAsync", "cudaMallocFromPoolAsync_ptsz",
           "cudaMallocHost", "cudaMallocManaged", "cudaMallocMipmappedArray", "cudaMallocPitch",
           "cudaHostAlloc");

// ---- CPython

constexpr bool IsInterpreter(std::string_view path) {
  return StartsWithWord(FileNameOf(path), ListOf("python", "pythonw", "libpython"));
}

inline constexpr std::string_view kEvaluationLoop = "_PyEval_EvalFrameDefault";
inline constexpr std::string_view kImportMachinery = "<frozen importlib";
inline constexpr std::string_view kThreadingFile = "/threading.py";
// The globals in which the interpreter keeps the exception that ended the program.
inline constexpr std::string_view kLastExceptionRoots = "global sys.last_";
// IPython's shell, the globals in which it keeps the values of cells, and its names for cells.
inline constexpr auto kShellPackages = ListOf("IPython", "ipykernel");
inline constexpr auto kOutputHistoryRoots = ListOf("global Out", "global _oh");
// Such as "_" and "_2". The user may have bound one anew.
constexpr bool IsOutputName(std::string_view name) {
  return name.starts_with('_') && name.find_first_not_of("_0123456789") == std::string_view::npos;
}
constexpr bool IsCellFile(std::string_view file) {
  const std::string_view name = FileNameOf(file);
  return file.starts_with("<ipython-input-") ||
         (file.find("ipykernel_") != std::string_view::npos && name.ends_with(".py") &&
          name.find_first_not_of("0123456789") == name.size() - 3);
}
inline constexpr std::string_view kCacheWrapperType = "_lru_cache_wrapper";
inline constexpr auto kDictionaryTypes = ListOf("dict", "defaultdict", "OrderedDict");
inline constexpr auto kOtherContainerTypes = ListOf("list", "set");

// The standard library's modules that can lie between a user's line and a large block.
inline constexpr auto kStandardModules = ListOf(
    "_compression", "_pyio", "_strptime", "_weakrefset", "argparse", "ast", "asyncio", "base64",
    "bz2", "codecs", "collections", "compression", "concurrent", "contextlib", "copy", "copyreg",
    "csv", "ctypes", "dataclasses", "email", "encodings", "enum", "functools", "gzip", "hashlib",
    "heapq", "http", "importlib", "inspect", "json", "linecache", "logging", "lzma",
    "multiprocessing", "os", "pathlib", "pickle", "pkgutil", "queue", "random", "re", "runpy",
    "selectors", "shutil", "socket", "socketserver", "sqlite3", "ssl", "subprocess", "tarfile",
    "tempfile", "threading", "tokenize", "traceback", "typing", "unittest", "urllib", "wave",
    "weakref", "xml", "zipfile", "zipimport");

// A thread in one of these functions of the standard library waits for work, unless it is also in
// one that hands something over.
inline constexpr auto kWaitingFunctions =
    ListOf("get", "wait", "recv", "recv_bytes", "select", "accept");
inline constexpr auto kHandingOverFunctions = ListOf("put", "result", "join");
// Code that uses one of these names can read a variable, or its memory, without naming it.
inline constexpr auto kWaysToVariables =
    ListOf("locals", "globals", "vars", "eval", "exec", "breakpoint", "set_trace", "_getframe",
           "currentframe", "f_locals", "f_globals", "__main__", "ctypes", "data_ptr", "buffer_info",
           "__array_interface__", "weakref", "sql", "query");
// A queue that is written in C.
inline constexpr std::string_view kNativeQueueType = "_queue.SimpleQueue";

// The starts of the names of extension types that hold no memory beyond what their references show.
inline constexpr auto kTransparentTypes =
    ListOf("weakref.", "collections.", "functools.", "itertools.", "types.", "typing.", "re.",
           "operator.", "_abc.", "_thread.", "_contextvars.", "datetime.", "decimal.", "numpy.",
           "ast.", "torch.dtype", "torch.device");
// The base types of pybind11 are extension types too, although their names have no module.
inline constexpr std::string_view kPybindTypes = "pybind11_";

// The first words of libraries' functions that read a file, and of those that receive a message.
inline constexpr auto kReaderWords =
    ListOf("read", "readall", "readinto", "readline", "readlines", "readframes", "load", "loads",
           "loadmat", "loadtxt", "genfromtxt");
inline constexpr std::string_view kParsesText = "loads";
// It runs a model in a library with kKeepsArenas, and returns arrays, which a snapshot can measure.
inline constexpr std::string_view kInferenceFunction = "run";
inline constexpr auto kReceiverWords = ListOf("recv", "recvfrom", "recvmsg");

struct PythonFunction {
  std::string_view file;  // The end of its path.
  std::string_view name;

  constexpr bool Is(std::string_view path, std::string_view function) const {
    return function == name && path.ends_with(file);
  }
};

// Where a spawned process unpickles its arguments.
inline constexpr PythonFunction kSpawnedMain = {"/multiprocessing/spawn.py", "_main"};

// A kind of worker process. Any of the three signs tells it.
struct Worker {
  std::string_view label;
  std::string_view forked_in;  // The end of a file's path.
  PythonFunction loop;
  std::string_view process_name;
};

inline constexpr auto kWorkers = std::to_array<Worker>({
    {"DataLoader worker",
     "/utils/data/dataloader.py",
     {"/utils/data/_utils/worker.py", "_worker_loop"},
     "pt_data_worker"},
    {"pool worker", "/multiprocessing/pool.py", {"/multiprocessing/pool.py", "worker"}, ""},
    {"pool worker", "/futures/process.py", {"/futures/process.py", "_process_worker"}, ""},
});

// ---- Packages

// Those that copy on their caller's behalf, so that a line of any other package is a better one to
// blame.
inline constexpr auto kFrameworks =
    ListOf("torch", "numpy", "safetensors", "h5py", "onnx", "gguf", "whoholds");

// Those whose objects keep their data in blocks of malloc's.
inline constexpr auto kArrayPackages = ListOf("numpy", "torch");

// A snapshot names the types of pytest's modules with kPytestTypes in front.
inline constexpr std::string_view kPytestModules = "_pytest.";
inline constexpr std::string_view kPytestTypes = "pytest.";
inline constexpr std::string_view kPytestRoots = "global _pytest.";
inline constexpr std::string_view kRecordedWarningType = "WarningMessage";

// Mistakes with a library that has a cure of its own for them.
inline constexpr std::string_view kPyplotFigures = ".Gcf -> .figs";  // In a holder's path.
inline constexpr std::string_view kQueueItems = " -> .queue";
inline constexpr auto kOneDnnWords = ListOf("dnnl", "mkldnn", "ideep");  // In its functions.
inline constexpr PythonFunction kTrainerGathers = {"/transformers/trainer_pt_utils.py",
                                                   "nested_concat"};

// ---- torch

// A module keeps its attributes in these dictionaries.
inline constexpr std::string_view kTorchSubmodules = "_modules";
inline constexpr std::string_view kTorchParameters = "_parameters";
inline constexpr std::string_view kTorchBuffers = "_buffers";
inline constexpr std::string_view kTorchGradient = "grad";
inline constexpr std::string_view kTorchOptimizerGroups = "param_groups";
inline constexpr std::string_view kTorchParameterType = "Parameter";
// The label of an item whose key is a parameter, as in an optimizer's state.
inline constexpr std::string_view kTorchParameterKey = "[<Parameter>]";

// The attributes in which modules, tensors and optimizers keep their hooks.
inline constexpr std::string_view kTorchHookTableType = "OrderedDict";
inline constexpr auto kTorchHookTables = ListOf(
    "_backward_hooks", "_backward_pre_hooks", "_forward_hooks", "_forward_pre_hooks",
    "_global_backward_hooks", "_global_backward_pre_hooks", "_global_forward_hooks",
    "_global_forward_pre_hooks", "_global_optimizer_post_hooks", "_global_optimizer_pre_hooks",
    "_load_state_dict_post_hooks", "_load_state_dict_pre_hooks",
    "_optimizer_load_state_dict_post_hooks", "_optimizer_load_state_dict_pre_hooks",
    "_optimizer_state_dict_post_hooks", "_optimizer_state_dict_pre_hooks",
    "_optimizer_step_post_hooks", "_optimizer_step_pre_hooks", "_post_accumulate_grad_hooks",
    "_state_dict_hooks", "_state_dict_pre_hooks");

// Frames that tell what a training loop is doing.
inline constexpr std::string_view kTorchFunctions = "/torch/nn/functional.py";
inline constexpr PythonFunction kTorchModuleCall = {"/torch/nn/modules/module.py", "_call_impl"};
inline constexpr std::string_view kTorchForward = "forward";
inline constexpr PythonFunction kTorchLoadsState = {"/torch/nn/modules/module.py",
                                                    "_load_from_state_dict"};
inline constexpr PythonFunction kTorchBackwardCall = {"/torch/autograd/graph.py",
                                                      "_engine_run_backward"};
inline constexpr std::string_view kTorchForeachStep = "_multi_tensor_";
inline constexpr auto kTorchOptimizerFolders = ListOf("/torch/optim/");
inline constexpr auto kTorchLoaderFolders = ListOf("/torch/utils/data/");

inline constexpr std::string_view kTorchPythonLibrary = "libtorch_python.so";
inline constexpr std::string_view kTorchOperators = "at::_ops::";
inline constexpr std::string_view kTorchBackwardEngine = "torch::autograd::Engine::";
// Words in the names of operators that compute something else, and lay out or cast their inputs on
// the way.
inline constexpr auto kTorchComputingWords =
    ListOf("mm", "bmm", "addmm", "addbmm", "baddbmm", "matmul", "linear", "bilinear", "trilinear",
           "einsum", "tensordot", "norm", "attention", "softmax", "conv", "convolution", "pool",
           "unpool", "loss", "lstm", "gru", "rnn", "upsample");

// How to tell the functions of a library that allocate a workspace.
inline constexpr auto kWorkspaceWords = ListOf("workspace");
inline constexpr std::string_view kTorchBlasHandle = "::getCurrentCUDABlasHandle";
// The sizes of its caching allocator on a GPU. Those of the two segments are also those of the
// pages of expandable ones.
inline constexpr uint64_t kTorchLargestSmallTensor = uint64_t{1} << 20;
inline constexpr uint64_t kTorchSmallSegment = uint64_t{2} << 20;
inline constexpr uint64_t kTorchMediumSegment = uint64_t{20} << 20;
constexpr uint64_t TorchSegmentFor(uint64_t tensor) {
  if (tensor <= kTorchLargestSmallTensor) return kTorchSmallSegment;
  if (tensor < kTorchMediumSegment / 2) return kTorchMediumSegment;
  return (tensor + kTorchSmallSegment - 1) / kTorchSmallSegment * kTorchSmallSegment;
}
inline constexpr const char* kTorchNoCacheVariable = "PYTORCH_NO_CUDA_MEMORY_CACHING";

inline constexpr auto kTorchCompilerFolders = ListOf("/torch/_inductor/");

// What torch.compile writes into its cache, wherever that is: "4m/c4m<49 more>.py".
constexpr bool IsCompiledByTorch(std::string_view path) {
  const std::string_view name = FileNameOf(path);
  const std::string_view folder = path.substr(0, path.size() - name.size());
  return name.size() == 55 && name.starts_with('c') && name.ends_with(".py") &&
         folder.size() >= 4 && folder[folder.size() - 4] == '/' &&
         folder.substr(folder.size() - 3, 2) == name.substr(1, 2);
}

}  // namespace whoholds::known
