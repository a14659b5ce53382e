# The answers of fixest, ivreg and estimatr for the studies in iv_studies.py, which runs this script.
suppressMessages({
  library(estimatr)
  library(fixest)
  library(ivreg)
  library(jsonlite)
  library(sandwich)
})
arguments <- commandArgs(TRUE)
setFixest_notes(FALSE)

answer <- function(study) {
  data <- read.csv(study$path)
  data$w <- if (is.null(study$weights)) 1 else data[[study$weights]]
  data$group <- data[[study$cluster[[1]]]]
  parts <- trimws(strsplit(study$formula, "[|~]")[[1]])
  endogenous <- parts[length(parts) - 1]
  instruments <- parts[length(parts)]
  effects <- if (length(parts) == 5) sprintf("factor(%s)", strsplit(parts[3], " \\+ ")[[1]])
  controls <- paste(c(parts[2], effects), collapse = " + ")
  with_dummies <- as.formula(
    paste(parts[1], "~", controls, "+", endogenous, "|", controls, "+", instruments)
  )
  wanted <- c(if (is.null(effects)) "(Intercept)", labels(terms(reformulate(c(parts[2], endogenous)))))
  tested <- function(table, rows = wanted) {
    list(
      estimate = I(unname(table[rows, 1])),
      std_error = I(unname(table[rows, 2])),
      p_value = I(unname(table[rows, 4]))
    )
  }

  quick <- feols(as.formula(study$formula), data, weights = ~w, fixef.tol = 1e-11)
  by_fixest <- function(vcov) {
    fit <- summary(quick, vcov = vcov)
    table <- coeftable(fit)
    rownames(table) <- gsub("^fit_| ", "", rownames(table))
    strength <- fitstat(fit, "ivwald")
    c(tested(table, gsub(" ", "", wanted)), list(strength = I(unname(sapply(strength, `[[`, "stat")))))
  }
  plain <- ivreg(with_dummies, data = data, weights = w)
  by_ivreg <- function(...) {
    found <- summary(plain, ...)
    checks <- found$diagnostics
    c(tested(coef(found)), list(r2 = found$r.squared, sigma = found$sigma, checks = unname(checks)))
  }
  by_estimatr <- function(...) {
    arguments <- list(with_dummies, data, weights = if (!is.null(study$weights)) quote(w), ...)
    fit <- do.call(iv_robust, Filter(Negate(is.null), arguments))
    c(tested(coef(summary(fit))), list(hansen = unname(fit$diagnostic_overid_test[1])))
  }
  found <- list(
    n = nobs(quick),
    fixest = list(
      classical = by_fixest("iid"), HC1 = by_fixest("hetero"), cluster = by_fixest(~group)
    ),
    fixest_checks = list(
      hausman = fitstat(quick, "wh")$wh$stat,
      sargan = tryCatch(fitstat(quick, "sargan")$sargan$stat, error = function(e) NA)
    ),
    ivreg = list(classical = by_ivreg(), HC0 = by_ivreg(vcov. = sandwich)),
    estimatr = list(
      HC1 = by_estimatr(se_type = "HC1", diagnostics = is.null(study$weights)),
      HC2 = by_estimatr(se_type = "HC2"),
      HC3 = by_estimatr(se_type = "HC3"),
      CR2 = by_estimatr(se_type = "CR2", clusters = quote(group))
    )
  )
  if (length(plain$endogenous) == 1) {
    root <- sqrt(plain$weights)
    X <- model.matrix(plain, "regressors") * root
    Z <- model.matrix(plain, "instruments") * root
    found$design <- list(
      y = unname(plain$y * root),
      X = unname(X[, plain$endogenous, drop = FALSE]),
      C = unname(X[, plain$exogenous, drop = FALSE]),
      Z = unname(Z[, plain$instruments, drop = FALSE])
    )
  }
  found
}

studies <- fromJSON(arguments[1], simplifyVector = FALSE)
answers <- setNames(lapply(studies, answer), sapply(studies, `[[`, "name"))
tools <- c("fixest", "ivreg", "estimatr")
answers$versions <- sapply(tools, function(x) as.character(packageVersion(x)), simplify = FALSE)
write_json(answers, arguments[2], digits = NA, auto_unbox = TRUE, na = "null")
