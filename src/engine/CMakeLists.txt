# These include the same headers, so apart they would take far longer to compile.
set(ISOTONE_JOINED_FOLDERS embed load reply)
isotone_library(engine
  isotone_config isotone_grammar isotone_sampling isotone_schedule isotone_model isotone_text isotone_hub
  isotone_reference isotone_cpu isotone_cuda)
