// The module itself, and how errors, warnings and Ctrl-C pass between the library and Python.

#include <chrono>
#include <exception>

#include "base/message.h"
#include "options/spelling.h"
#include "python/binding.h"

namespace burnish::python {
namespace {

using Clock = std::chrono::steady_clock;

/// Looking for signals takes the GIL, which another thread may keep for milliseconds.
constexpr auto kSignalInterval = std::chrono::milliseconds(100);

/// The call from Python that a thread is working on.
struct Call {
  Clock::time_point next_look = Clock::now() + kSignalInterval;
  std::exception_ptr raised;
};

thread_local Call* current_call = nullptr;
thread_local const StopFlag* watched_flag = nullptr;

bool signal_handler_raised() {
  Call* const call = current_call;
  if (call == nullptr) return false;
  if (!call->raised && Clock::now() >= call->next_look) {
    const nb::gil_scoped_acquire locked;
    if (locked && PyErr_CheckSignals() != 0) call->raised = std::make_exception_ptr(nb::python_error());
    call->next_look = Clock::now() + kSignalInterval;
  }
  return call->raised != nullptr;
}

bool should_stop() { return (watched_flag != nullptr && watched_flag->is_set) || signal_handler_raised(); }

nb::object decoded(const char* message) {
  const std::string text = with_breaks_in_names_escaped(message);
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace"));
}

void warn_in_python(const std::string& message) {
  const nb::gil_scoped_acquire locked;
  if (!locked || PyErr_WarnFormat(PyExc_RuntimeWarning, 2, "%U", decoded(message.c_str()).ptr()) == 0) return;
  // A filter made the warning an exception.
  if (current_call == nullptr) return PyErr_WriteUnraisable(nullptr);
  current_call->raised = std::make_exception_ptr(nb::python_error());
}

void raise(const char* type, const char* message) {
  PyErr_SetObject(nb::module_::import_("burnish._errors").attr(type).ptr(), decoded(message).ptr());
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ModelError& error) {
    raise("ModelError", error.what());
  } catch (const Error& error) {
    raise("Error", error.what());
  } catch (const Interrupted&) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  }
}

}  // namespace

StopScope::StopScope(const StopFlag& flag) : outer_(std::exchange(watched_flag, &flag)) {}

StopScope::~StopScope() { watched_flag = outer_; }

void run_unlocked(const std::function<void()>& work) {
  Call call;
  Call* const outer = std::exchange(current_call, &call);
  try {
    const nb::gil_scoped_release released;
    work();
  } catch (const std::exception&) {
    if (!call.raised) call.raised = std::current_exception();
  }
  current_call = outer;
  if (call.raised) std::rethrow_exception(call.raised);
}

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  set_interrupt_check(should_stop);
  set_warning_handler(warn_in_python);
  set_option_speller(options::with_keywords);
  module.attr("__version__") = BURNISH_VERSION;
  for (const auto bind :
       {bind_session, bind_predict, bind_draft, bind_edits, bind_optimizers, bind_trainer, bind_recipe, bind_tokenizer})
    bind(module);
}

}  // namespace burnish::python
