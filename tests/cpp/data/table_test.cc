#include "data/formats/table.h"

#include <gmock/gmock.h>

#include "burnish/error.h"
#include "data/formats/table_numbers.h"

namespace burnish::data {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// The names, and then each row.
std::string spelled_out(const std::string& text, const char* file = "t.csv") {
  const Table table = Table::parse(text, file);
  std::string result;
  for (const size_t column : table.filled_columns()) result += table.name(column) + "/";
  for (size_t row = 0; row < table.rows(); ++row) {
    result += " ";
    for (const size_t column : table.filled_columns()) result += std::string(table.cell(row, column)) + "/";
  }
  return result;
}

std::vector<double> last_numbers(const std::string& text) {
  const Table table = Table::parse(text, "t.csv");
  const NumberColumn column(table, table.columns() - 1);
  std::vector<double> numbers;
  for (size_t row = 0; row < table.rows(); ++row) numbers.push_back(column.at(row).value_or(-1));
  return numbers;
}

TEST(Table, ReadsTheSameHoweverItWasSaved) {
  for (const char* text : {
           "file,label\na.jpg,cat\nb.jpg,dog\n",
           "file;label\r\na.jpg;cat\r\nb.jpg;dog",
           "file\tlabel\ra.jpg\tcat\rb.jpg\tdog\r",
           "file|label\na.jpg|cat\nb.jpg|dog\n",
           "\xef\xbb\xbf\"file\", \"label\"\n\"a.jpg\", \"cat\"\n b.jpg , dog \n",
           "sep=:\nfile:label\na.jpg:cat\nb.jpg:dog\n",
           "My pets\n\nfile,label\n\na.jpg,cat\n,\nb.jpg,dog\n\n",
           "My pets;;\nmade in May, by me;;\n;;\nfile;label;\na.jpg;cat;\nb.jpg;dog;\n",
           "Pets, mine\n\nfile,label\na.jpg,cat\nb.jpg,dog\n",
           "file,label\na.jpg,cat\nb.jpg,dog\nTotal,2\n",
           "file,label\na.jpg,cat\nfile,label\nb.jpg,dog\n",
       }) {
    EXPECT_EQ(spelled_out(text), "file/label/ a.jpg/cat/ b.jpg/dog/") << text;
  }
  EXPECT_EQ(spelled_out({"\xff\xfex\0\t\0y\0\n\0\xe9\0\t\0001\0", 16}), "x/y/ é/1/");
  EXPECT_EQ(spelled_out("{\"a\": 1, \"b\": [\"x\", 2]}\r\n\n{\"B\": null, \"a\": 2.5}", "t.jsonl"),
            "a/b/ 1/[\"x\",2]/ 2.5//");
}

TEST(Table, ReadsJsonAsLinesOrAsOneList) {
  for (const char* text :
       {"{\"a\": 1, \"b\": \"x\"}\n{\"a\": 2}\n", " [\n {\"a\": 1,\n \"b\": \"x\"},\n {\"a\": 2}\n]\n"})
    EXPECT_EQ(spelled_out(text, "t.json"), "a/b/ 1/x/ 2//");
  const std::pair<const char*, const char*> faults[] = {
      {"[{\"a\": 1}, {\"a\": 2}, 3]", "row 3: it is no object"},
      {"{\"a\": 1}\n{\"a\": 2},", "row 2: it is no JSON"},
      {"{\"a\": {\"0\": 1, \"1\": 2}}", "holds no list of objects"},
      {"[\"text a\", \"text b\"]", "holds no list of objects"},
  };
  EXPECT_EQ(Table::parse("[{\"a\": [1]}]", "t.json").rows(), 1);
  for (const auto& fault : faults)
    EXPECT_THAT([&] { spelled_out(fault.first, "t.json"); }, ThrowsMessage<Error>(HasSubstr(fault.second)));
}

TEST(Table, TakesATextFileForLinesUnlessItHasColumns) {
  for (const char* text : {"text\tlabel\nwell, no\tx\n", "text;label\nwell, no;x\n", "text,label\n\"well, no\",x\n"})
    EXPECT_EQ(spelled_out(text, "t.txt"), "text/label/ well, no/x/");
  EXPECT_EQ(spelled_out("well, no\nwell, yes\n", "t.txt"), "/ well, no/ well, yes/");
  EXPECT_EQ(spelled_out("1,000 times\n\"no\nhello\nend\"\n", "t.txt"), "/ 1,000 times/ \"no/ hello/ end\"/");
  EXPECT_EQ(spelled_out("I paid 1,200\nHello, you\n", "t.txt"), "/ I paid 1,200/ Hello, you/");
  EXPECT_EQ(Table::parse("\tmy card\n\twhere\tis it\nhello there\n", "t.txt").rows(), 3);
  EXPECT_EQ(spelled_out("\nwords,kind\nmy card,x\n", "t.txt"), "words/kind/ my card/x/");
  EXPECT_EQ(spelled_out("1.0, 2.0\n3.0, 4.0\n", "t.txt"), "// 1.0/2.0/ 3.0/4.0/");
}

TEST(Table, GivesBackEachCopyOfARowThatWasNoHeader) {
  const Table table = Table::parse("hi there\nbye\nhi there\n", "t.csv").without_header();
  ASSERT_EQ(table.rows(), 3);
  EXPECT_EQ(table.cell(1, 0), "bye");
  EXPECT_EQ(table.cell(2, 0), "hi there");
  EXPECT_FALSE(table.find_column("hi there"));
}

TEST(Table, TellsAHeaderFromASample) {
  EXPECT_EQ(spelled_out("a.jpg,cat\nb.jpg,dog\n"), "// a.jpg/cat/ b.jpg/dog/");
  EXPECT_EQ(spelled_out("a.jpg,\nb.jpg,dog\n"), "// a.jpg// b.jpg/dog/");
  EXPECT_EQ(spelled_out("1,2\n3,4\n"), "// 1/2/ 3/4/");
  EXPECT_EQ(spelled_out("good,yes\nbad,no\nfine,yes\n"), "// good/yes/ bad/no/ fine/yes/");
  EXPECT_EQ(spelled_out("review,liked\nbad,no\nfine,yes\n"), "review/liked/ bad/no/ fine/yes/");
  EXPECT_EQ(spelled_out("0,1,2\n5,6,7\n"), "0/1/2/ 5/6/7/");
  EXPECT_EQ(spelled_out(",x\n0,5\n1,6\n"), "/x/ 0/5/ 1/6/");
  EXPECT_EQ(spelled_out("x,y\n1,5,7\n2,6,8\n"), "/x/y/ 1/5/7/ 2/6/8/");
  EXPECT_EQ(spelled_out("file\na, b.jpg\nc.jpg\nd.jpg\n"), "file/ a, b.jpg/ c.jpg/ d.jpg/");
}

TEST(Table, KeepsAQuoteFromSwallowingRows) {
  EXPECT_EQ(spelled_out("text,label\n\"a\nb, \"\"c\"\"\",x\n5\" disk,y\n"), "text/label/ a\nb, \"c\"/x/ 5\" disk/y/");
  EXPECT_EQ(spelled_out("text\tlabel\n\"a\tx\nb\ty\nc\"\tz\n\"d\" e\tx\n"),
            "text/label/ \"a/x/ b/y/ c\"/z/ \"d\" e/x/");
  EXPECT_EQ(spelled_out("text\tlabel\n\"a\nb\"\tx\n"), "text/label/ a\nb/x/");
}

TEST(Table, ReadsEitherDecimalMark) {
  EXPECT_THAT(last_numbers("f;x\na;1,5\nb;1.234,5\nc;1,234\nd;NA\n"), ElementsAre(1.5, 1234.5, 1.234, -1));
  EXPECT_THAT(last_numbers("f,x\na,\"1,234.5\"\nb,\"1,234\"\nc,+2e3\nd,−2\n"), ElementsAre(1234.5, 1234, 2000, -2));
  EXPECT_THAT(last_numbers("1,5;2,125\n2,5;3,125\n"), ElementsAre(2.125, 3.125));
  EXPECT_THAT(last_numbers("f;x\na;1.234\n"), ElementsAre(1.234));
  EXPECT_THAT(last_numbers("f;x\na;-1\u00a0234,5\n"), ElementsAre(-1234.5));
}

TEST(Table, NamesThePlaceOfAFault) {
  const std::pair<const char*, const char*> faults[] = {
      {"f,x\n\na,1\nb,2,3\nc,4\n", "t.csv, row 4, column 3: the table has only 2 columns"},
      {"f,x\na,1\nb,\"2\nc,4\n", "t.csv, row 3, column 2: a quote is not closed"},
      {"f,x\na,1\nb,2 kg\nc,3\nd,4\n", "t.csv, row 3, column 2 (\"x\"): \"2 kg\" is no number"},
      {"f,x\na,1\nb,inf\n", "is no finite number"},
      {"f;x\na;1,234\n", "could be 1234 or 1.234"},
      {"f,x\ncaf\xe9,1\n", "line 2, byte 4: this is not UTF-8"},
      {"f,x\n", "has no rows"},
      {"", "has no rows"},
  };
  for (const auto& fault : faults) {
    EXPECT_THAT([&] { last_numbers(fault.first); }, ThrowsMessage<Error>(HasSubstr(fault.second)));
  }
  EXPECT_THAT([] { spelled_out("{\"a\": 1}\n{\"a\": }", "t.jsonl"); }, ThrowsMessage<Error>(HasSubstr("row 2")));
}

TEST(Table, FindsColumnsByNameOrNumber) {
  const Table table = Table::parse("File,1,Größe\na.jpg,2,3\n", "t.csv");
  EXPECT_THAT(table.columns({"FILE", "1", "3", "größe"}), ElementsAre(0, 1, 2, 2));
  EXPECT_THAT([&] { table.column("4"); }, ThrowsMessage<Error>(HasSubstr("1 (\"File\"), 2 (\"1\")")));
}

}  // namespace
}  // namespace burnish::data
