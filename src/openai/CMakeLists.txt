if(NOT TARGET plait_engine)
  return()
endif()
plait_layer(openai USES engine)
