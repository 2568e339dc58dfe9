// Chooses among the GGUF files of a repository by their names.
#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait::formats::gguf {

inline constexpr std::string_view kDefaultType = "Q4_K_M";

// What publishers usually call the file, or its first part, for a type such as "Q4_K_M" in the
// repository "org/name". The likeliest come first.
std::vector<std::string> usual_file_names(std::string_view repository, std::string_view type);

// Leaves out all but GGUF models and their first parts: no projector, importance matrix or draft
// head remains.
std::vector<std::string> model_files_among(std::vector<std::string> files);

// Gives the vision towers among the files, best type first.
std::vector<std::string> mmproj_files_among(std::vector<std::string> files, bool prefers_f32);
// What publishers usually call the tower that goes with a model's file. The likeliest come first.
std::vector<std::string> usual_mmproj_names(std::string_view model_file);

// What is left of a file's name without its type and words such as "model" and "mmproj", in a
// spelling that is only for comparing. A model and its tower often have the same.
std::string model_name_in(std::string_view file);

// As in llama.cpp, the type must be a whole word of the path, in any case. With no type, this takes
// Q4_K_M, or else Q8_0, or else the only model. Throws an Error that names the choices if no model
// fits, or if several fit equally well.
std::string choose_file(std::string_view repository, std::span<const std::string> models,
                        std::string_view type);

}  // namespace plait::formats::gguf
