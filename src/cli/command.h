#pragma once

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "options/rows.h"

namespace burnish::cli {

/// A command line that makes no sense, whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Command {
 public:
  struct About {
    std::string name;
    std::string summary;
    /// Ends the command's help.
    std::string examples;
  };

  virtual ~Command() = default;
  virtual About about() const = 0;
  /// Adds rows that point at this object's members. One whose flag has no dash is a positional argument.
  virtual void declare(options::Table& table) = 0;
  virtual void run() = 0;
};

std::unique_ptr<Command> train_command();
std::unique_ptr<Command> eval_command();
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> optimize_command();
std::unique_ptr<Command> quantize_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> devices_command();

/// Sets the flags of the command that the words name, and returns it; or prints help and returns nullptr.
Command* parse_command_line(const std::vector<std::unique_ptr<Command>>& commands, std::vector<std::string> words);

inline void declare_model(options::Table& table, std::filesystem::path& model) {
  table.add("model", &model, "An ONNX file, binary or protobuf text").flags("MODEL").required();
}

inline void declare_data(options::Table& table, std::filesystem::path& data) {
  table
      .add("data", &data,
           "A folder with one folder of images for each class, or train/ beside val/ or test/; photos with YOLO, COCO "
           "or VOC labels, or with masks; a table; a zip archive of any of those; a folder of IDX files as MNIST has "
           "them; or an .npz with an array for each of the model's inputs, and \"target\"")
      .flags("DATA")
      .required();
}

}  // namespace burnish::cli
