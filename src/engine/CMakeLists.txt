isotone_library(engine
  isotone_config isotone_sampling isotone_schedule isotone_model isotone_text isotone_hub
  isotone_reference isotone_cpu)
