"""Holds the table of entry points against NVIDIA's headers, and the wrappers against the real runtime."""

import json
import re
import subprocess

import pytest
from cuda_rig import FAKES, INCLUDE, TOOLKIT, callback_ids, versions
from harness import CHECKOUT

pytest_plugins = ["cuda_rig"]
WIDTHS = {"unsigned char": "b", "unsigned short": "w", "CUipcMemHandle": "h"}
INTS = r"(unsigned )?int|CUdevice|CUstreamCaptureMode|CUmemAllocation(Handle)?Type"


def table():
    rows = {}
    text = (CHECKOUT / "hooks/cuda/entry_points.h").read_text()
    for name, number, suffix, twin, since, letters in re.findall(
        r'(?:ROW|TWIN)\((cu\w+), (\d+), (?:(_pt\w+), (\d+), )?(\d+), "(\w+)"', text
    ):
        rows[name] = (int(number), int(since), letters)
        if suffix:
            rows[name + suffix] = (int(twin), int(since), letters)
    return rows


@pytest.mark.usefixtures("rig")
def test_ids_versions_and_parameters_are_the_headers():
    meta = dict(re.findall(r"struct (\w+)_params_st \{(.*?)\}", (INCLUDE / "generated_cuda_meta.h").read_text(), re.S))
    expected, found = {}, {}
    for name, (number, since, letters) in table().items():
        types = [re.sub(r"\s*\w+$", "", field.strip()) for field in meta[name].split(";")[:-1]]
        widths = "".join(WIDTHS.get(each, "i" if re.fullmatch(INTS, each) else "p") for each in types)
        expected[name] = (0 if "GetProcAddress" in name else callback_ids()[name], versions()[name][1], widths)
        found[name] = (number, since, re.sub("[^bwhi]", "p", re.sub("[vlu]", "i", letters)))
    assert found == expected


@pytest.mark.usefixtures("rig")
def test_no_twin_or_newer_form_is_left_out():
    rows = table()
    oldest = {}
    for name, (_, since, _) in rows.items():
        base = versions()[name][0]
        oldest[base] = min(since, oldest.get(base, since))
    wanted = {name for name, (base, since, _) in versions().items() if since >= oldest.get(base, 1 << 30)}
    wanted |= {name for name, (_, since, _) in versions().items() if re.match("cuMem(cpy|set)", name) and since >= 3020}
    assert wanted == set(rows)


# Why an entry point that is about memory, captures or graphs needs no hook.
EXCUSES = {
    "only asks": r"\w*Get(?!Mapped|\w*MemPool)\w*|DeviceTotalMem|GraphNodeFindInClone|GraphDebugDotPrint",
    "edits a template, which is read when it is instantiated": (
        r"Graph(Add\w+|Create|DestroyNode|RemoveDependencies|ConditionalHandleCreate|\w+UserObject)"
        r"|Graph(?!Exec)\w*Node(SetParams|SetEvent|SetAttribute|CopyAttributes)"
    ),
    "edits a node that moves no memory": r"GraphExec(BatchMemOp|Event\w+|ExternalSemaphores\w+|Host)NodeSet\w+",
    "keeps a capture open": r"StreamUpdateCaptureDependencies|ThreadExchangeStreamCaptureMode",
    "changes what the driver keeps, which NVML shows": (
        r"MemPool(Destroy|SetAttribute)|DeviceGraphMemTrim|DeviceSetGraphMemAttribute|GraphUpload"
    ),
    "chooses among the pools of one place": r"(Device|Mem)SetMemPool",
    "handles addresses or rights": r"MemAddress(Reserve|Free)|Mem(Pool)?SetAccess|(Tex|Surf)RefSet\w+",
    "moves managed pages, which count wherever they are": r"Mem(Advise|Prefetch\w+|Discard\w+)|StreamAttachMemAsync",
    "shares what is counted where it is allocated or mapped": (
        r"Mem(Pool)?Export\w+|MemPoolImportFromShareableHandle|(Import|Destroy)ExternalMemory|Multicast\w+"
        r"|LogicalEndpoint\w+|IpcOpenEventHandle"
    ),
    "is about single words, on-chip memory or logs": r"StreamBatchMemOp|\w+(Shared|S)Mem\w+|LogsDumpToMemory",
    "is among the limits in docs/cuda.md": (
        r"Graphics\w+|Stream\w+CaptureToCig|MemMapArrayAsync|ExternalMemoryGetMappedMipmappedArray|FabricCpy\w+"
    ),
}


@pytest.mark.usefixtures("rig")
def test_each_entry_point_about_memory_is_hooked_or_excused():
    hooked = {versions()[name][0] for name in table()}
    about_memory = {base for base, _, _ in versions().values() if re.search("Mem|Array|apture|Graph|Ipc|Cpy", base)}
    excused = re.compile(f"cu({'|'.join(EXCUSES.values())})")
    assert sorted(base for base in about_memory - hooked if not excused.fullmatch(base)) == []


@pytest.mark.usefixtures("rig")
def test_structures_are_laid_out_as_in_the_headers():
    flags = ["-std=c++20", "-fsyntax-only", f"-I{INCLUDE}", f"-I{CHECKOUT}"]
    done = subprocess.run(["c++", *flags, FAKES / "layouts.cpp"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


LOOKUPS = """
import ctypes, itertools, json, sys
driver, stored, given = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(), {}
assert ctypes.CDLL(sys.argv[1]).cudaMalloc(ctypes.byref(stored), 1) != 0  # It needs the driver's private tables.
driver.fake_lookup.restype = ctypes.c_char_p
class Info(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("rest", ctypes.c_uint64 * 3)]
for index in itertools.count():
    if not (symbol := driver.fake_lookup(index, ctypes.byref(stored))):
        break
    info, export = Info(), ctypes.cast(getattr(driver, symbol.decode(), None), ctypes.c_void_p).value
    ctypes.CDLL(None).dladdr(stored, ctypes.byref(info))
    if b"whoholds.so" in (info.file or b""):
        given[symbol.decode()] = "its wrapper" if stored.value == export else "another wrapper"
    else:
        given.setdefault(symbol.decode(), "no wrapper")
print(json.dumps(given))
"""


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_the_real_runtime_is_given_the_right_wrappers(whoholds, python, rig, tmp_path, linkage):
    runtime = TOOLKIT / "lib/libcudart.so.13"
    if linkage == "static":
        runtime = tmp_path / "libwith_runtime.so"
        source = "int cudaMalloc(); int Allocate(void* out, long size) { return cudaMalloc(out, size); }"
        archive = TOOLKIT / "lib/libcudart_static.a"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", archive, "-Wl,--exclude-libs,ALL", "-o", runtime]
        subprocess.run(command, input=source, text=True, check=True)
    script = LOOKUPS if linkage == "shared" else LOOKUPS.replace("cudaMalloc", "Allocate")
    done = whoholds.run(python, "-c", script, runtime, env=rig.environment)
    assert done.returncode == 0, done.stderr
    given = json.loads(done.stdout)
    # The runtime keeps the resolver itself in a passing variable.
    given = {symbol: verdict for symbol, verdict in given.items() if "GetProcAddress" not in symbol}
    assert len(given) > 300
    assert given == {symbol: "its wrapper" if symbol in table() else "no wrapper" for symbol in given}
    assert "cuda calls" not in done.stderr
