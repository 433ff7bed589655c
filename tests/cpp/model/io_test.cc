#include "onnx/io.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/files.h"
#include "edit/nodes.h"
#include "model/scratch.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using Files = InScratchFolder;
using ModelFiles = InScratchFolder;

std::string with_graph(const std::string& graph) {
  return "ir_version: 8\nopset_import { version: 17 }\ngraph {\n" + graph + "\n}\n";
}

onnx::Model with_tensor(const std::string& fields) {
  return onnx::from_text(with_graph("initializer { name: 'w' " + fields + " }"));
}

std::string external(const std::string& location, const std::string& more = "") {
  return with_graph("initializer { name: 'w' data_type: 2 dims: 3 data_location: EXTERNAL " + more +
                    " external_data { key: 'location' value: '" + location + "' } }");
}

std::vector<double> first_tensor(const onnx::Model& model) { return to_doubles(model.graph.initializers.at(0).data); }

/// Runs `write` as if the disk had room for files of `bytes` only.
void with_file_limit(rlim_t bytes, const std::function<void()>& write) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{bytes, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THAT(write, FailsWith("cannot write"));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
}

TEST_F(Files, ReplacementKeepsPermissionsAndLinks) {
  replace_file(at("real"), "old");
  chmod(at("real").c_str(), 0640);
  fs::create_symlink("real", at("link"));
  replace_file(at("link"), "new");
  EXPECT_TRUE(fs::is_symlink(at("link")));
  EXPECT_EQ(read_file(at("real")), "new");
  EXPECT_EQ(fs::status(at("real")).permissions(), fs::perms(0640));
  EXPECT_THAT(listing(), ElementsAre("link", "real"));
}

TEST_F(Files, AFailedWriteLeavesOnlyTheOldFile) {
  replace_file(at("a"), "old");
  FileReplacement(at("a")).write("never committed");
  with_file_limit(4, [&] { replace_file(at("a"), "too long"); });
  check_writable(at("b"));
  EXPECT_EQ(MappedFile(at("a")).bytes(), "old");
  EXPECT_THAT(listing(), ElementsAre("a"));
}

TEST_F(Files, MessagesNameTheCause) {
  fs::create_symlink("loop", at("loop"));
  mkfifo(at("pipe").c_str(), 0600);
  EXPECT_THAT([&] { read_file(at("none")); }, FailsWith("no such file"));
  EXPECT_THAT([&] { read_file(at("")); }, FailsWith("a folder"));
  EXPECT_THAT([&] { read_file(at("pipe")); }, FailsWith("a pipe"));
  EXPECT_THAT([&] { check_writable(at("none/a")); }, FailsWith("folder does not exist"));
  EXPECT_THAT([&] { check_writable(at("")); }, FailsWith("it is a folder"));
  EXPECT_THAT([&] { check_writable(at("loop")); }, FailsWith("cannot write"));
}

TEST(Tensors, TypedFieldsAndRawBytesAgree) {
  const std::pair<std::string, std::vector<double>> cases[] = {
      {"data_type: 1 float_data: [1.5, -2]", {1.5, -2}},
      {"data_type: 3 int32_data: [-128, 5]", {-128, 5}},
      {"data_type: 4 int32_data: [65535, 1]", {65535, 1}},
      {"data_type: 7 int64_data: [-5000000000, 1]", {-5e9, 1}},
      {"data_type: 9 int32_data: [1, 0]", {1, 0}},
      {"data_type: 9 raw_data: '\\007\\000'", {1, 0}},
      {"data_type: 10 int32_data: [15360, 49152]", {1, -2}},
      {"data_type: 11 double_data: [0.1, 2]", {0.1, 2}},
      {"data_type: 12 uint64_data: [4294967295, 0]", {4294967295, 0}}};
  for (const auto& [fields, want] : cases) {
    const onnx::Model model = with_tensor("dims: 2 " + fields);
    EXPECT_EQ(first_tensor(model), want) << fields;
    EXPECT_EQ(first_tensor(onnx::from_bytes(onnx::to_bytes(model))), want) << fields;
  }
  EXPECT_THAT(first_tensor(with_tensor("dims: 3 data_type: 22 int32_data: [33, 15]")), ElementsAre(33, 15));
}

TEST(Tensors, SizesThatOverflowOrContradictAreRefused) {
  const auto refuses = [](const std::string& fields, const std::string& cause) {
    EXPECT_THAT([&] { with_tensor(fields); }, FailsWith<ModelError>(cause));
  };
  refuses("data_type: 1 dims: [4294967296, 4294967296]", "limit");
  refuses("data_type: 1 dims: -1", "negative");
  refuses("data_type: 1 dims: 1000000000000 float_data: 1", "it has 4 bytes");
  refuses("data_type: 1 dims: 1 raw_data: 'abcde'", "it has 5 bytes");
  refuses("dims: 1", "no element type");
}

TEST(Tensors, SparseOnesAreDenseInMemoryOnly) {
  const auto sparse = [](const std::string& dims, const std::string& indices) {
    return onnx::from_text(with_graph("sparse_initializer { dims: " + dims + " indices { data_type: 7 " + indices +
                                      " } values { name: 'w' data_type: 1 dims: 2 float_data: [7, 8] } }"));
  };
  const onnx::Model model = sparse("[2, 2]", "dims: [2, 2] int64_data: [0, 1, 1, 1]");
  EXPECT_THAT(first_tensor(model), ElementsAre(0, 7, 0, 8));
  EXPECT_THAT(onnx::to_text(model), ::testing::HasSubstr("sparse_initializer"));
  EXPECT_THAT(first_tensor(onnx::from_bytes(onnx::to_bytes(model))), ElementsAre(0, 7, 0, 8));
  EXPECT_THAT([&] { sparse("4", "dims: 2 int64_data: [0, 4]"); }, FailsWith("out of range"));
  EXPECT_THAT([&] { sparse("100000000000", "dims: 2 int64_data: [0, 4]"); }, FailsWith("1 GB"));
}

TEST_F(ModelFiles, TextWithTheOldNamesOfTypes) {
  const auto with_types = [](const std::string& half, const std::string& whole) {
    return with_graph(
        "doc_string: 'elem_type: FLOAT' # elem_type: FLOAT\n\tinput { name: 'x' type { tensor_type { elem_type:" +
        half + "} } } initializer { name: 'w' data_type : " + whole + " int64_data: -3 }");
  };
  EXPECT_EQ(onnx::to_bytes(onnx::from_text(with_types("FLOAT16", "INT64"))),
            onnx::to_bytes(onnx::from_text(with_types("10", "7"))));
  EXPECT_THAT([&] { onnx::from_text(with_types("FLOAT16", "LONG")); }, FailsWith<ModelError>("got: LONG"));
}

TEST_F(ModelFiles, TextAsPeopleSaveIt) {
  const std::string clean = with_graph("name: 'g'  # a comment\n");
  std::string saved = "\xef\xbb\xbf";
  for (const char letter : clean) saved += letter == '\n' ? "\r\n" : std::string(1, letter);
  replace_file(at("model.PbTxt"), saved);
  EXPECT_EQ(onnx::to_bytes(onnx::load(at("model.PbTxt"))), onnx::to_bytes(onnx::from_text(clean)));
  onnx::save(onnx::from_text(clean), at("out.txtpb"));
  EXPECT_EQ(read_file(at("out.txtpb")), onnx::to_text(onnx::from_text(clean)));
  EXPECT_THAT([] { onnx::from_text("ir_version: 3\ngrahp {}"); }, FailsWith<ModelError>("line 2"));
}

TEST_F(ModelFiles, OtherFilesAreNamedForWhatTheyAre) {
  const std::string model = onnx::to_bytes(with_tensor("data_type: 1 dims: 1 float_data: 1"));
  const std::pair<std::string, std::string> cases[] = {{"", "empty"},
                                                       {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
                                                       {"PK\x03\x04 archive/data.pkl", "zip"},
                                                       {"\n<!DOCTYPE html><html>", "web page"},
                                                       {with_graph(""), ".prototxt"},
                                                       {"hello", "not an ONNX model"}};
  for (const auto& [content, cause] : cases) {
    replace_file(at("model.onnx"), content);
    EXPECT_THAT([&] { onnx::load(at("model.onnx")); }, FailsWith<ModelError>(cause));
  }
  for (size_t length = 1; length < model.size(); ++length) {
    EXPECT_THAT([&] { onnx::from_bytes(model.substr(0, length)); }, FailsWith<ModelError>("cut off")) << length;
  }
  EXPECT_THAT([&] { onnx::load(at("none.onnx")); }, FailsWith<ModelError>("no such file"));
}

TEST(Nesting, HasALimitInBothForms) {
  onnx::Model model = onnx::from_text(with_graph(""));
  for (int depth = 1; depth <= 40; ++depth) {
    onnx::Node node{.op_type = "If"};
    node.attributes.push_back({.name = "g", .kind = onnx::Attribute::Kind::Graph, .graphs = {model.graph}});
    model.graph.nodes = {node};
    if (depth == 30) {
      EXPECT_EQ(onnx::to_text(onnx::from_bytes(onnx::to_bytes(model))), onnx::to_text(model));
    }
  }
  EXPECT_THAT([&] { onnx::from_bytes(onnx::to_bytes(model)); }, FailsWith<ModelError>("deep"));
  EXPECT_THAT([&] { onnx::from_text(onnx::to_text(model)); }, FailsWith<ModelError>("deep"));
}

TEST_F(ModelFiles, ExternalDataStaysInsideTheFolder) {
  fs::create_directory(at("inner"));
  replace_file(at("secret"), "abc");
  replace_file(at("inner/data"), "abc");
  fs::create_symlink("../secret", at("inner/link"));
  const auto refuses = [&](const std::string& text, const std::string& cause) {
    replace_file(at("inner/model.pbtxt"), text);
    EXPECT_THAT([&] { onnx::load(at("inner/model.pbtxt")); }, FailsWith<ModelError>(cause));
  };
  refuses(external("../secret"), "not inside");
  refuses(external("a/../../secret"), "not inside");
  refuses(external(at("secret")), "not inside");
  refuses(external("link"), "leads out");
  refuses(external("none"), "is missing");
  refuses(external("data", "external_data { key: 'offset' value: '1' }"), "too few");
  refuses(external("data", "external_data { key: 'offset' value: '-1' }"), "not a count");
  refuses(external("data", "external_data { key: 'length' value: '2' }"), "it has 2 bytes");
  EXPECT_THAT([] { onnx::from_text(external("data")); }, FailsWith<ModelError>("from its path"));
}

TEST_F(ModelFiles, AHuggingFaceCacheLoads) {
  fs::create_directories(at("snapshots/1"));
  fs::create_directory(at("blobs"));
  replace_file(at("blobs/a"), external("weights"));
  replace_file(at("blobs/b"), "abc");
  fs::create_symlink("../../blobs/a", at("snapshots/1/model.pbtxt"));
  fs::create_symlink("../../blobs/b", at("snapshots/1/weights"));
  EXPECT_THAT(first_tensor(onnx::load(at("snapshots/1/model.pbtxt"))), ElementsAre('a', 'b', 'c'));
}

/// The graph's name and its one external tensor both tell the version.
onnx::Model version(int number) {
  onnx::Model model = onnx::from_text(with_graph("name: '" + std::to_string(number) + "'"));
  model.graph.initializers = {edit::make_stored("w", Tensor({number}, std::vector<int>(number, number)))};
  model.graph.initializers[0].external_file = "elsewhere";
  return model;
}

int version_of(const fs::path& path) {
  const onnx::Model model = onnx::load(path);
  const int number = std::stoi(model.graph.name);
  EXPECT_EQ(first_tensor(model), std::vector<double>(number, number));
  return number;
}

TEST_F(ModelFiles, SavingInPlaceKeepsOneDataFile) {
  replace_file(at("model.pbtxt"), external("weights.bin"));
  replace_file(at("weights.bin"), "abc");
  for (int round = 1; round <= 3; ++round) {
    onnx::Model model = onnx::load(at("model.pbtxt"));
    Tensor changed = model.graph.initializers[0].data.clone();
    ++changed.values<uint8_t>()[0];
    edit::set_elements(model.graph.initializers[0], changed);
    onnx::save(model, at("model.pbtxt"));
  }
  EXPECT_EQ(read_file(at("weights.bin")), "dbc");
  EXPECT_THAT(listing(), ElementsAre("model.pbtxt", "weights.bin"));
  EXPECT_THAT(first_tensor(onnx::from_bytes(onnx::to_bytes(onnx::load(at("model.pbtxt"))))),
              ElementsAre('d', 'b', 'c'));
}

TEST_F(ModelFiles, AnotherModelKeepsItsData) {
  onnx::save(version(1), at("model.onnx"));
  fs::rename(at("model.onnx"), at("backup.onnx"));
  onnx::save(version(2), at("model.onnx"));
  EXPECT_EQ(version_of(at("backup.onnx")), 1);
  EXPECT_EQ(version_of(at("model.onnx")), 2);
}

TEST_F(ModelFiles, AFullDiskKeepsTheOldPair) {
  onnx::save(version(1), at("model.onnx"));
  for (const rlim_t room : {4, 16}) {  // too little for the data; enough for the data alone
    with_file_limit(room, [&] { onnx::save(version(2), at("model.onnx")); });
    EXPECT_EQ(version_of(at("model.onnx")), 1);
    EXPECT_THAT(listing(), ElementsAre("model.onnx", "model.onnx.data"));
  }
}

TEST_F(ModelFiles, AKillLeavesAModelWithItsOwnData) {
  onnx::save(version(1), at("model.onnx"));
  for (int kill_number = 0; kill_number < 50; ++kill_number) {
    const pid_t writer = fork();
    ASSERT_GE(writer, 0);
    for (int number = 2; writer == 0; ++number) onnx::save(version(number), at("model.onnx"));
    usleep(300 * kill_number);
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
    EXPECT_GE(version_of(at("model.onnx")), 1);
  }
}

TEST_F(ModelFiles, OverTwoGigabytesNeedExternalData) {
  onnx::Model model = onnx::from_text(with_graph(""));
  const Tensor part(DType::UInt8, {1 << 20});
  for (int i = 0; i < 2048; ++i) model.graph.initializers.push_back(edit::make_stored(std::to_string(i), part));
  EXPECT_GT(onnx::stored_bytes(model), uint64_t{1} << 31);
  EXPECT_THAT([&] { onnx::to_bytes(model); }, FailsWith("write it to a path"));
}

TEST_F(ModelFiles, ATensorFile) {
  replace_file(at("x.pb"), "\x08\x02\x10\x02\x4a\x02\x05\x06");  // dims 2, uint8, raw_data
  EXPECT_THAT(to_doubles(onnx::load_tensor(at("x.pb"))), ElementsAre(5, 6));
  replace_file(at("x.pb"), "hello");
  EXPECT_THAT([&] { onnx::load_tensor(at("x.pb")); }, FailsWith("not an ONNX TensorProto"));
}

}  // namespace
}  // namespace burnish::testing
