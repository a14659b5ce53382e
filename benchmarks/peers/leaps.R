# Usage: Rscript leaps.R DATA.csv. Prints the seconds of the search, then the RSS of each size.
data <- as.matrix(read.csv(commandArgs(TRUE)[1]))
X <- data[, -1]
search <- function() leaps::regsubsets(X, data[, 1], nvmax = ncol(X), really.big = TRUE)
invisible(loadNamespace("leaps"))
seconds <- system.time(found <- search())[["elapsed"]]
cat(seconds, format(summary(found)$rss, digits = 15))
