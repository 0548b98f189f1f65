#include "hooks/python/roots.h"

#include <array>

#include "hooks/python/modules.h"
#include "recording/installed_paths.h"
#include "recording/known_libraries.h"
#include "recording/secrets/secrets.h"

namespace whoholds::hooks::python {
namespace {

template <typename Visit>
void ForEachThread(Visit visit) {
  for (const void* thread = py.PyInterpreterState_ThreadHead(py.PyInterpreterState_Main());
       thread != nullptr; thread = py.PyThreadState_Next(thread)) {
    visit(thread);
  }
}

// Innermost first.
template <typename Visit>
void ForEachFrame(const void* thread, Visit visit) {
  for (const void* frame = InnermostFrame(thread, py.layout); frame != nullptr;
       frame = Field<const void*>(frame, py.layout.frame_previous)) {
    if (IsMarkerFrame(frame, py.layout)) continue;
    const Object* code = CodeOfFrame(frame);
    if (code != nullptr && TypeOf(code) == TheInterpreter()->code_type) visit(frame);
  }
}

bool IsOutermost(const void* frame) {
  do {
    frame = Field<const void*>(frame, py.layout.frame_previous);
  } while (frame != nullptr && IsMarkerFrame(frame, py.layout));
  return frame == nullptr;
}

const Object* AttributeOf(Objects& objects, const Object* object, const std::string& name) {
  const Object* found = nullptr;
  ForEachLabel(object, [&](const Object* target, EdgeKind /*kind*/, Label label) {
    if (target != nullptr && label() == "." + name) found = target;
  });
  std::vector<Ref> referents;
  objects.AddReferents(object, referents);
  for (const Ref referent : referents) {
    if (found == nullptr) found = ItemNamed(referent.As<Object>(), name);
  }
  return found;
}

// Empty for the main thread, else "thread 'name' ".
std::string PrefixOf(Objects& objects, const void* thread) {
  // New threads are put in front.
  if (py.PyThreadState_Next(thread) == nullptr) return "";
  const Object* active =
      ItemNamed(GlobalsOf(ItemNamed(py.PyImport_GetModuleDict(), "threading")), "_active");
  const Object* name = nullptr;
  if (active != nullptr && Is(active, kDictFamily)) {
    ForEachItem(active, [&](const Object* id, const Object* value) {
      int overflow = 0;
      if (Is(id, kIntFamily) &&
          py.PyLong_AsLongAndOverflow(id, &overflow) == Field<Long>(thread, py.layout.thread_id)) {
        name = AttributeOf(objects, value, "_name");
      }
    });
  }
  if (name == nullptr || !Is(name, kTextFamily) || !recording::IsHarmlessThreadName(TextOf(name)))
    return "another thread's ";
  return "thread '" + TextOf(name, 64) + "' ";
}

// Whether the thread is blocked until somebody hands it work. One that waits to hand something
// over has a use for what it holds.
bool WaitsForWork(Objects& objects, const void* thread) {
  if (py.PyThreadState_Next(thread) == nullptr) return false;
  bool waits = false;
  bool hands_over = false;
  bool innermost = true;
  bool below_user = true;
  ForEachFrame(thread, [&](const void* frame) {
    const Object* code = CodeOfFrame(frame);
    const std::string name = NameOfCode(code);
    const Object* file = Member(code, py.layout.code_file);
    below_user =
        below_user && !IsUserFile(file) && !recording::IsInInstalledPackage(RawText(file).first);
    waits |= below_user && known::IsOneOf(name, known::kWaitingFunctions);
    hands_over |= below_user && known::IsOneOf(name, known::kHandingOverFunctions);
    if (!std::exchange(innermost, false)) return;
    // Waiting on a queue that is written in C shows no frame, so a variable that holds one counts.
    ForEachVariable(frame, [&](const Object* value, const Object* /*name*/, bool /*counted*/) {
      waits |= objects.IsLiveObject(reinterpret_cast<uint64_t>(value)) &&
               NameOfType(TypeOf(value)) == known::kNativeQueueType;
    });
  });
  return waits && !hands_over;
}

class RootLister {
 public:
  RootLister(Objects& objects, RootVisitor visit) : objects_(objects), visit_(visit) {}

  void Globals(const Object* globals, EdgeKind kind, Label prefix) {
    ForEachItem(globals, [&](const Object* name, const Object* value) {
      const auto label = [&] {
        return prefix() + (Is(name, kTextFamily) ? TextOf(name, 64) : "?");
      };
      Visit({value, kind, true, label, globals == script_globals_ ? script_ : nullptr, name});
    });
  }

  void Thread(const void* thread) {
    const std::string prefix = PrefixOf(objects_, thread);
    const bool idle = WaitsForWork(objects_, thread);
    ForEachFrame(thread, [&](const void* frame) { Frame(frame, prefix, idle); });
    Visit(Member(thread, py.layout.thread_dict), EdgeKind::kLibraryRoot, true,
          [&] { return prefix + "thread-locals"; });
    Visit(Member(thread, py.layout.thread_context), EdgeKind::kLibraryRoot, true,
          [&] { return prefix + "context variables"; });
    const auto handled = [&] { return prefix + "exception being handled"; };
    for (const void* item = Field<const void*>(thread, py.layout.thread_exception); item != nullptr;
         item = Field<const void*>(item, py.layout.handled_previous)) {
      Visit(Member(item, py.layout.handled_value), EdgeKind::kExceptionRoot, true, handled);
      if (py.layout.handled_traceback)
        Visit(Member(item, *py.layout.handled_traceback), EdgeKind::kExceptionRoot, true, handled);
    }
  }

 private:
  void Visit(const Root& root) {
    if (root.target != nullptr && objects_.MayLeadToBlock(root.target)) visit_(root);
  }
  void Visit(const Object* target, EdgeKind kind, bool counted, Label label) {
    Visit({target, kind, counted, label});
  }

  void Frame(const void* frame, const std::string& prefix, bool idle) {
    const Object* code = CodeOfFrame(frame);
    EdgeKind kind = idle ? EdgeKind::kIdleRoot : EdgeKind::kUserRoot;
    if (!IsUserFile(Member(code, py.layout.code_file))) kind = EdgeKind::kLibraryRoot;
    const Object* globals = Member(frame, py.layout.frame_globals);
    const bool is_module = Member(frame, py.layout.frame_locals) == globals;
    // Under anything else, such as a notebook, more code may follow with the same globals.
    if (is_module && kind == EdgeKind::kUserRoot && IsOutermost(frame)) {
      script_ = frame;
      script_globals_ = globals;
    }
    const auto named = [&](const std::string& what) {
      return prefix + NameOfCode(code) + "() " + what;
    };
    // A thread that gave up the GIL while leaving a function has variables that dangle.
    const auto checked = [&](const Object* value, EdgeKind sort, bool counted, Label label) {
      if (objects_.IsLiveObject(reinterpret_cast<uint64_t>(value)))
        Visit(value, sort, counted, label);
    };
    ForEachVariable(frame, [&](const Object* value, const Object* name, bool counted) {
      const auto label = [&] { return named("local " + TextOf(name, 64)); };
      const bool is_local = kind == EdgeKind::kUserRoot && !is_module;
      if (objects_.IsLiveObject(reinterpret_cast<uint64_t>(value)))
        Visit({value, kind, counted, label, is_local ? frame : nullptr, name});
    });
    if (py.layout.frame_stack_top) {
      // Only a frame that is calling another says how deep its stack is.
      const uint64_t count = LengthOf(Member(code, py.layout.code_variable_names));
      for (auto i = static_cast<int64_t>(count);
           i < Field<int32_t>(frame, *py.layout.frame_stack_top); ++i) {
        checked(Member(frame, py.layout.frame_variables + (8 * i)), EdgeKind::kLibraryRoot, true,
                [&] { return named("temporary"); });
      }
    }
    if (py.layout.frame_function) {
      const auto* function = reinterpret_cast<const Object*>(
          Field<uint64_t>(frame, *py.layout.frame_function) & ~kBorrowedTag);
      checked(function, EdgeKind::kLibraryRoot, true, [&] { return named("itself"); });
    }
    for (const size_t names : {py.layout.frame_locals, py.layout.frame_globals}) {
      const bool counted = names == py.layout.frame_locals || py.layout.frames_are_objects;
      checked(Member(frame, names), kind, counted,
              [&] { return named(names == py.layout.frame_locals ? "locals" : "globals"); });
    }
  }

  Objects& objects_;
  RootVisitor visit_;
  const void* script_ = nullptr;  // Its frame.
  const Object* script_globals_ = nullptr;
};

}  // namespace

ObjectMarks MarkRootHolders(uint8_t mark) {
  ObjectMarks marks(Modules::Now().addresses, mark);
  ForEachThread([&](const void* thread) {
    ForEachFrame(thread, [&](const void* frame) {
      const auto address = reinterpret_cast<uint64_t>(frame);
      if (py.layout.frames_are_objects) {
        marks.Set(address, mark);
      } else if (Field<uint8_t>(frame, *py.layout.frame_owner) == kOwnedByGenerator) {
        marks.Set(address - *py.layout.generator_frame, mark);
      }
    });
  });
  return marks;
}

void ForEachRoot(Objects& objects, bool with_libraries, RootVisitor visit,
                 absl::FunctionRef<bool(const Object* globals)> may_matter) {
  RootLister lister(objects, visit);
  ForEachThread([&](const void* thread) { lister.Thread(thread); });
  absl::flat_hash_set<const Object*> listed;  // A module may have several names.
  const auto list = [&](const Object* module, const std::string& name) {
    if (!listed.insert(module).second) return;
    const bool is_users = IsUsersModule(module, name);
    if (!is_users && !with_libraries) return;
    lister.Globals(GlobalsOf(module), is_users ? EdgeKind::kUserRoot : EdgeKind::kLibraryRoot,
                   [&] { return name == "__main__" ? "global " : "global " + name + "."; });
  };
  if (!with_libraries) {
    for (const auto& [module, name] : Modules::Now().uninstalled) list(module, name);
    return;
  }
  ForEachItem(py.PyImport_GetModuleDict(), [&](const Object* name, const Object* module) {
    if (IsModule(module) && may_matter(GlobalsOf(module)) && Is(name, kTextFamily))
      list(module, TextOf(name, Modules::Named::kLongestName));
  });
}

}  // namespace whoholds::hooks::python
