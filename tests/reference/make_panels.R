# fixest's answers for the studies in studies.py, which runs this script.
suppressMessages({
  library(fixest)
  library(jsonlite)
})
arguments <- commandArgs(TRUE)
setFixest_notes(FALSE)

answer <- function(study) {
  formula <- as.formula(gsub(":", "^", study$formula))
  weights <- if (!is.null(study$weights)) reformulate(study$weights)
  fit <- feols(formula, read.csv(study$path), weights = weights, fixef.tol = 1e-11, fixef.rm = "singleton")
  # K.exact counts the disconnected groups of two effects, as betahat always does. With clusters
  # it would also count the nested effects, so there the default stands.
  tested <- function(vcov) {
    exact <- length(fit$fixef_vars) == 2 && is.character(vcov)
    corrections <- ssc(G.df = "conventional", K.exact = exact)
    table <- coeftable(fit, vcov = vcov, ssc = corrections)
    list(std_error = I(unname(table[, 2])), p_value = I(unname(table[, 4])))
  }
  list(
    n = nobs(fit),
    estimate = I(unname(coef(fit))),
    aliased = I(as.character(fit$collin.var)),
    r2 = unname(r2(fit, "r2")),
    r2_within = unname(r2(fit, "wr2")),
    classical = tested("iid"),
    HC1 = tested("hetero"),
    cluster = tested(reformulate(unlist(study$cluster)))
  )
}

studies <- fromJSON(arguments[1], simplifyVector = FALSE)
answers <- setNames(lapply(studies, answer), sapply(studies, `[[`, "name"))
answers$fixest <- as.character(packageVersion("fixest"))
write_json(answers, arguments[2], digits = NA, auto_unbox = TRUE)
