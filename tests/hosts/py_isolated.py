# Re-executes itself under python -I -S, where PYTHONPATH, sitecustomize and .pth files do nothing,
# and checks that no module, import hook, search path or stack frame has been slipped in.
import sys

if not sys.flags.isolated:
    import os

    os.execv(sys.executable, [sys.executable, "-I", "-S", __file__])

at_start = set(sys.modules)
cell = [bytes(bytearray(16 << 20))]
cell.append(cell)
del cell
for _ in range(5000):  # Enough cycles to start automatic collections.
    cell = []
    cell.append(cell)

print("flags", sys.flags.isolated, sys.flags.no_site)
print("foreign modules", sorted(m for m in at_start if m.split(".")[0] not in sys.stdlib_module_names))
print("already imported", sorted(at_start & {"atexit", "ctypes", "gc", "site", "threading"}))
print("imported since", sorted(set(sys.modules) - at_start))
print("finders", len(sys.meta_path), "paths", len(sys.path), "outermost frame", sys._getframe().f_back is None)
sys.exit(6)
