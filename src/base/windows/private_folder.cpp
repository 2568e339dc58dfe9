#include "base/private_folder.h"

#include "base/descriptors.h"
#include "base/windows/win32.h"
// This needs windows.h first.
#include <sddl.h>

namespace plait {

// The list gives all rights to the owner and none to anyone else, for the folder and for what is
// created in it. Only the owner may set it.
void make_private_folder(const std::filesystem::path& folder) {
  PSECURITY_DESCRIPTOR rights = nullptr;
  if (!::ConvertStringSecurityDescriptorToSecurityDescriptorW(L"D:P(A;OICI;FA;;;OW)",
                                                              SDDL_REVISION_1, &rights, nullptr)) {
    fail_to("create", folder);
  }
  const std::unique_ptr<void, decltype(&::LocalFree)> owned(rights, ::LocalFree);
  SECURITY_ATTRIBUTES attributes{sizeof attributes, rights, FALSE};
  if (::CreateDirectoryW(folder.c_str(), &attributes)) return;
  if (::GetLastError() != ERROR_ALREADY_EXISTS) fail_to("create", folder);
  const DWORD kind = ::GetFileAttributesW(folder.c_str());
  if ((kind & FILE_ATTRIBUTE_DIRECTORY) == 0 || (kind & FILE_ATTRIBUTE_REPARSE_POINT) != 0) {
    fail("{} must be a folder of this user's own, and not a link. Remove it, or name another.",
         folder.string());
  }
  if (!::SetFileSecurityW(folder.c_str(), DACL_SECURITY_INFORMATION, rights)) {
    fail_to("keep other users out of", folder);
  }
}

}  // namespace plait
