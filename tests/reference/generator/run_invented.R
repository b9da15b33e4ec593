# From this folder: Rscript run_invented.R. Repeats, on invented data, every case whose data may not be shipped.
source("common.R"); source("settings.R")
S <- rapply(S, function(text) sub("^data/(gusto|awards|vision|diagnoses|orthodont)\\..*", "data/invented_\\1.csv.gz", text), "character", how = "replace")
dir.create("invented", showWarnings = FALSE)
for (topic in c("fits", "binary", "added_value", "pooling", "agreement_cluster", "stochastic")) {
  source(paste0(topic, ".R"), local = new.env())
  cases <- Filter(function(x) grepl("invented", x$data), take())
  names(cases) <- paste0(names(cases), "_invented")
  save_json(list(topic = topic, r_version = as.character(getRversion()), cases = cases), paste0("invented/", topic, ".json"))
}
