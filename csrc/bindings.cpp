// The only file that knows Python. Lists of ids are read and built through the C API, which is about ten
// times as fast as pybind11's converters.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "kernels/dispatch.h"
#include "model/forward.h"
#include "runtime/evaluate.h"
#include "runtime/generate.h"
#include "support/refusal.h"

namespace py = pybind11;

namespace toyfast {
namespace {

using Floats = py::array_t<float, py::array::c_style>;

template <class Enum>
Enum read_choice(py::handle value, std::initializer_list<const char*> names) {
  const auto found = std::ranges::find(names, py::str(value).cast<std::string>());
  if (found == names.end()) throw Refusal("config: unknown choice ", py::str(value).cast<std::string>());
  return Enum(found - names.begin());
}

Config read_config(py::handle source) {
  // That class checks every range and relation that the core relies on.
  if (!py::isinstance(source, py::module_::import("toyfast.config").attr("Config"))) {
    throw Refusal("expected a toyfast.Config");
  }
  Config config;
#define READ(field) config.field = source.attr(#field).cast<decltype(config.field)>()
  READ(vocab_size), READ(context), READ(width), READ(layers), READ(heads), READ(kv_heads), READ(head_dim);
  READ(mlp_width), READ(outputs), READ(embedding_scale), READ(position_rows), READ(segment_embedding);
  READ(embedding_norm), READ(separator), READ(second_segment_position), READ(causal), READ(query_scale);
  READ(rotary_dim), READ(qk_norm), READ(norm_eps), READ(final_norm), READ(gated), READ(head_norm);
  READ(head_widths), READ(norm_eps_outside), READ(tied);
#undef READ
  // Each list of names is in the order of its enum.
  const auto activations = {"", "relu", "gelu", "gelu_tanh", "silu", "tanh"};
  config.activation = read_choice<Activation>(source.attr("activation"), activations);
  config.head_activation = read_choice<Activation>(source.attr("head_activation"), activations);
  config.norm = read_choice<NormKind>(source.attr("norm"), {"layer", "rms"});
  config.norm_placement =
      read_choice<NormPlacement>(source.attr("norm_placement"), {"pre", "post", "parallel"});
  config.second_segment =
      read_choice<SecondSegment>(source.attr("second_segment"), {"response", "separator", "after_separator"});
  const auto poolings = {"None", "last", "first", "mean", "second_segment_mean"};
  config.pooling = read_choice<Pooling>(source.attr("pooling"), poolings);
  config.second_pooling = read_choice<Pooling>(source.attr("second_pooling"), poolings);
  return config;
}

TensorView view_tensor(const std::string& name, const py::array& array) {
  const std::map<std::string, WeightType> types = {
      {"<f4", WeightType::kFloat32}, {"<f2", WeightType::kFloat16}, {"<u2", WeightType::kBfloat16}};
  const auto type = types.find(array.dtype().attr("str").cast<std::string>());
  const py::ssize_t last = array.ndim() - 1, most = 1 << 24;
  if (type == types.end() || last < 0 || last > 1 || !array.size() || array.shape(0) > most ||
      array.shape(last) > most) {
    throw Refusal("tensor ", name, ": expected a vector or matrix of float32, float16 or bfloat16");
  }
  return {array.data(),           type->second,     last ? int(array.shape(0)) : 1,
          int(array.shape(last)), array.strides(0), array.strides(last)};
}

// Once the interpreter is exiting, it ends a daemon thread that asks for the GIL by unwinding its stack,
// which would abort the process here. Such a thread waits for the end instead.
void take_gil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

// Runs work(interrupt) without the GIL. It calls progress(done, total) now and then.
// An exception from that or from a signal handler, as on Ctrl-C, stops it.
template <class Work>
void without_gil(const Work& work, const py::object& progress = py::none()) {
  PyThreadState* const thread = PyEval_SaveThread();
  Interrupt interrupt([&](size_t done, size_t total) {
    take_gil(thread);
    if (PyErr_CheckSignals() == 0 && !progress.is_none()) {
      Py_XDECREF(PyObject_CallFunction(progress.ptr(), "nn", py::ssize_t(done), py::ssize_t(total)));
    }
    const bool raised = PyErr_Occurred();
    PyEval_SaveThread();
    return raised;
  });
  std::exception_ptr failure;
  try {
    work(interrupt);
  } catch (...) {
    failure = std::current_exception();
  }
  take_gil(thread);
  if (PyErr_Occurred()) throw py::error_already_set();
  if (failure) std::rethrow_exception(failure);
}

std::string type_name(PyObject* object) { return Py_TYPE(object)->tp_name; }

void read_ids(const Config& config, PyObject* source, size_t row, std::vector<int64_t>& ids) {
  auto items = py::reinterpret_borrow<py::object>(source);
  if (!PyList_Check(source) && !PyTuple_Check(source)) {
    const bool is_sequence = PySequence_Check(source) && !PyUnicode_Check(source) && !PyBytes_Check(source);
    if (is_sequence) {
      const py::ssize_t length = PySequence_Size(source);
      PyErr_Clear();
      if (length > 0) check_length(config, row, length);
    }
    // Arrays and tensors make their own list far faster than iteration would.
    if (py::hasattr(items, "tolist")) {
      items = items.attr("tolist")();
    } else if (is_sequence) {
      items = py::list(items);
    }
    if (!PyList_Check(items.ptr())) {
      throw Refusal("row ", row, ": expected text, chat messages or a list of token ids, got ",
                    type_name(source));
    }
  }
  ids.clear();
  for (py::ssize_t at = 0; at < PySequence_Fast_GET_SIZE(items.ptr()); ++at) {
    const auto item = py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(items.ptr(), at));
    const int64_t id = PyBool_Check(item.ptr()) ? -1 : PyLong_AsLongLong(item.ptr());
    if (id == -1 && (PyErr_Occurred() || PyBool_Check(item.ptr()))) {
      PyErr_Clear();
      throw Refusal("row ", row, ": expected token ids, got a value of type ", type_name(item.ptr()));
    }
    ids.push_back(id);
  }
}

Rows read_rows(const Model& model, const py::tuple& prompts, const std::optional<py::tuple>& responses = {},
               std::optional<int> masked_token = {}) {
  if (responses && responses->size() != prompts.size())
    throw Refusal("expected one response for each prompt");
  Rows rows(model.config, masked_token);
  std::vector<int64_t> prompt, response;
  PyObject* previous = nullptr;
  for (size_t row = 0; row < prompts.size(); ++row) {
    PyObject* source = PyTuple_GET_ITEM(prompts.ptr(), row);
    if (source != previous) read_ids(model.config, previous = source, row, prompt);
    if (responses) read_ids(model.config, PyTuple_GET_ITEM(responses->ptr(), row), row, response);
    rows.add(prompt, response);
  }
  return rows;
}

bool holds_only_ids(const py::object& rows) {
  for (const py::handle row : py::tuple(rows)) {
    if (PyUnicode_Check(row.ptr())) return false;
    const bool has_items = (PyList_Check(row.ptr()) || PyTuple_Check(row.ptr())) && Py_SIZE(row.ptr()) > 0;
    if (has_items && !PyIndex_Check(PySequence_Fast_GET_ITEM(row.ptr(), 0))) return false;
  }
  return true;
}

template <class Item, class Convert>
py::list to_list(const std::vector<Item>& items, const Convert& convert) {
  py::list list(items.size());
  for (size_t i = 0; i < items.size(); ++i) PyList_SET_ITEM(list.ptr(), i, convert(items[i]).release().ptr());
  return list;
}

// Making thousands of lists would otherwise set off full garbage collections, which can find nothing.
struct PauseGarbageCollection {
  const bool was_enabled = PyGC_Disable();
  ~PauseGarbageCollection() {
    if (was_enabled) PyGC_Enable();
  }
};

std::unique_ptr<Model> load(py::handle config, const std::map<std::string, py::array>& weights, int threads,
                            const std::string& isa) {
  const Config settings = read_config(config);
  Model::Tensors tensors;
  for (const auto& [name, array] : weights) {
    (array.ndim() == 1 ? tensors.vectors : tensors.matrices)[name] = view_tensor(name, array);
  }
  std::unique_ptr<Model> model;
  without_gil([&](Interrupt& interrupt) {
    model = std::make_unique<Model>(settings, tensors, kernels_for(isa), threads, interrupt);
    Forward::tabulate_first_layer(*model, interrupt);
  });
  return model;
}

Floats tensor(const Model& model, const std::string& name) {
  if (const auto vector = model.vectors.find(name); vector != model.vectors.end()) {
    return Floats(vector->second.size, vector->second.padded.data());
  }
  if (!model.matrices.contains(name)) throw Refusal("the model has no tensor ", name);
  const Matrix& matrix = model.matrices.at(name);
  Floats values({matrix.outputs(), matrix.inputs()});
  for (int row = 0; row < matrix.outputs(); ++row) matrix.read_row(row, values.mutable_data(row));
  return values;
}

py::tuple generate_lists(const Model& model, const py::object& prompts, int max_new_tokens,
                         double temperature, int top_k, double top_p, int draws, uint64_t seed,
                         uint64_t first_draw, const std::vector<int>& stop, bool with_logprobs,
                         const py::object& progress) {
  const Rows rows = read_rows(model, prompts);
  if (!(temperature >= 0)) throw Refusal("expected a temperature of 0 or more");
  const GenerateOptions options{max_new_tokens, {temperature, top_k, top_p}, draws, seed, first_draw, stop,
                                with_logprobs};
  std::vector<Completion> completions;
  without_gil([&](Interrupt& interrupt) { completions = generate(model, rows, options, interrupt); },
              progress);

  const PauseGarbageCollection pause;
  const py::str stopped("stop"), cut_off("length");
  const auto tokens = [](const Completion& row) {
    return to_list(row.tokens, [](int id) { return py::int_(id); });
  };
  const auto reason = [&](const Completion& row) { return row.stopped ? stopped : cut_off; };
  const auto logprobs = [](const Completion& row) {
    return to_list(row.logprobs, [](float value) { return py::float_(value); });
  };
  return py::make_tuple(to_list(completions, tokens), to_list(completions, reason),
                        with_logprobs ? py::object(to_list(completions, logprobs)) : py::none());
}

// Makes an array of shape_of(row) for each row, and has `pass` fill them.
template <class Pass, class ShapeOf>
py::list array_per_row(const Model& model, const Rows& rows, Pass pass, const ShapeOf& shape_of) {
  py::list arrays;
  std::vector<float*> targets;
  for (size_t row = 0; row < rows.size(); ++row) {
    Floats array(shape_of(row));
    targets.push_back(array.mutable_data());
    arrays.append(array);
  }
  without_gil([&](Interrupt& interrupt) { pass(model, rows, interrupt, targets); });
  return arrays;
}

Floats score_array(const Model& model, const py::object& prompts, const py::object& responses,
                   std::optional<int> masked_token, const py::object& progress) {
  const Rows rows = read_rows(model, prompts, py::tuple(responses), masked_token);
  Floats scores({rows.size(), size_t(model.config.outputs)});
  float* target = scores.mutable_data();
  without_gil([&](Interrupt& interrupt) { score(model, rows, interrupt, target); }, progress);
  return scores;
}

py::list logprob_arrays(const Model& model, const py::object& prompts, const py::object& responses) {
  const Rows rows = read_rows(model, prompts, py::tuple(responses));
  return array_per_row(model, rows, logprobs,
                       [&](size_t row) { return py::ssize_t(rows[row].size() - rows.prompt_length(row)); });
}

py::list logit_arrays(const Model& model, const py::object& sequences) {
  const Rows rows = read_rows(model, sequences);
  return array_per_row(model, rows, logits,
                       [&](size_t row) { return std::vector{int(rows[row].size()), model.config.outputs}; });
}

py::list activation_arrays(const Model& model, const py::object& sequences) {
  const Rows rows = read_rows(model, sequences);
  return array_per_row(model, rows, activations, [&](size_t row) {
    return std::vector{model.config.layers + 1, int(rows[row].size()), model.config.width};
  });
}

Floats read_out_array(const Model& model, const Floats& residuals) {
  if (residuals.ndim() != 2 || residuals.shape(1) != model.config.width) {
    throw Refusal("expected residuals of shape (rows, ", model.config.width, ")");
  }
  const size_t count = residuals.shape(0);
  Floats outputs({count, size_t(model.config.outputs)});
  const float* source = residuals.data();
  float* target = outputs.mutable_data();
  without_gil([&](Interrupt& interrupt) { read_out(model, source, count, interrupt, target); });
  return outputs;
}

void translate_refusal(std::exception_ptr error) {
  try {
    std::rethrow_exception(error);
  } catch (const Refusal& refusal) {
    py::set_error(py::module_::import("toyfast.errors").attr("InputError"), refusal.what());
  }
}

}  // namespace
}  // namespace toyfast

PYBIND11_MODULE(_core, module) {
  using namespace toyfast;
  using namespace py::literals;
  py::register_local_exception_translator(translate_refusal);
  module.def("available_isas",
             [] { return to_list(available_isas(), [](const Isa& isa) { return py::str(isa.name); }); });
  module.def("holds_only_ids", holds_only_ids, "rows"_a);
  py::class_<Model>(module, "Model")
      .def(py::init(&load), "config"_a, "weights"_a, "threads"_a, "isa"_a)
      .def_property_readonly("has_first_layer_table",
                             [](const Model& model) { return bool(model.first_layer); })
      .def_property_readonly("folds_last_layer",
                             [](const Model& model) { return !model.folded_heads.empty(); })
      .def_property_readonly("has_screen", [](const Model& model) { return bool(model.screen); })
      .def("tensor", tensor, "name"_a)
      .def("generate", generate_lists, "prompts"_a, "max_new_tokens"_a, "temperature"_a, "top_k"_a, "top_p"_a,
           "draws"_a, "seed"_a, "first_draw"_a, "stop"_a, "logprobs"_a, "progress"_a = py::none())
      .def("score", score_array, "prompts"_a, "responses"_a, "masked_token"_a = py::none(),
           "progress"_a = py::none())
      .def("logprobs", logprob_arrays, "prompts"_a, "responses"_a)
      .def("logits", logit_arrays, "sequences"_a)
      .def("activations", activation_arrays, "sequences"_a)
      .def("read_out", read_out_array, "residuals"_a);
}
