# Direct domain totals with R's survey package. Arguments: the points, the output, then the classes.
suppressMessages(library(survey))
arguments <- commandArgs(trailingOnly = TRUE)
points <- read.csv(arguments[1])
points$ref_class <- factor(points$ref_class, levels = arguments[-(1:2)])
seconds <- system.time({
  design <- svydesign(ids = ~1, strata = ~stratum, fpc = ~n_units, data = points)
  totals <- svyby(~ref_class, ~commune, design, svytotal)
})[["elapsed"]]
write.csv(totals, arguments[2], row.names = FALSE)
cat(seconds)
